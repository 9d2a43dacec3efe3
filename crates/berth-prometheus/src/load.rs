//! The load that a fleet has served, from the counters and histograms that Prometheus scraped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use berth_files::{Error, excerpt, thousands};
use berth_traffic::{Bucket, LengthShape, LoadCurve, Loaded, Origin, Traffic};
use serde::Deserialize;

use crate::error::SourceError;
use crate::http::{Endpoint, Fetcher, token_from_environment};
use crate::query::{LabelFilter, MAX_REPLY_BYTES, Series, Steps, query_range};

const DAY_S: f64 = 86_400.0;
const DEFAULT_SINCE_S: f64 = 7.0 * DAY_S;
const SINCE_S: RangeInclusive<f64> = 10.0..=366.0 * DAY_S;

/// A rate needs two scrapes within its bucket, and five minutes hold five even at Prometheus' default interval.
const USUAL_BUCKET_S: f64 = 300.0;
/// A range that would have fewer buckets than this has shorter ones, down to a minute.
const LEAST_BUCKETS: f64 = 6.0;
const SHORTEST_BUCKET_S: f64 = 60.0;
/// Prometheus refuses more than 11,000 points in a series.
const MOST_BUCKETS: f64 = 10_000.0;

/// Prometheus' own default limit for a query.
const TIMEOUT: Duration = Duration::from_secs(120);

const MODEL_LABEL: &str = "model_name";

static ENGINES: LazyLock<Vec<Engine>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        engine: Vec<Engine>,
    }
    toml::from_str::<File>(include_str!("../data/engines.toml")).expect("valid engine metrics").engine
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Engine {
    name: String,
    prefix: String,
    #[serde(default)]
    filter: String,
    counters: Vec<Counters>,
    cache: Vec<CacheCounters>,
    prompt_histogram: String,
    output_histogram: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Counters {
    requests: String,
    prompt: String,
    output: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CacheCounters {
    hits: String,
    queries: String,
}

/// [`Traffic::load`] for traffic that names a Prometheus server.
pub fn load_traffic(
    traffic: &Traffic,
    server: &str,
    context_tokens: Option<u32>,
) -> Result<Loaded, SourceError> {
    let server: Endpoint = server.parse().map_err(|error: Error| error.about("`--prometheus`"))?;
    if traffic.trace.is_some() {
        return Err(Error::new("`--trace` and `--prometheus` both give the traffic")
            .remedy("leave one out")
            .into());
    }
    let since_s = traffic.since.unwrap_or(DEFAULT_SINCE_S);
    if !SINCE_S.contains(&since_s) {
        return Err(Error::new("`--since` must be from 10s to a year").into());
    }
    let filters =
        traffic.label.iter().map(|text| text.parse::<LabelFilter>().map(|filter| format!(",{filter}")));
    let filters = filters.collect::<Result<String, _>>().map_err(|error| error.about("`--label`"))?;
    let now_unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64;
    let (steps, bucket_count) = bucket_ends(now_unix_s, since_s);
    let mut reader = Reader {
        fetcher: Fetcher::new(TIMEOUT, MAX_REPLY_BYTES, token_from_environment())?,
        server: &server,
        filters,
        only_model: traffic.only_model.as_deref(),
        steps,
        bucket_count,
        warnings: BTreeSet::new(),
    };
    let mut served = Served { buckets: vec![Sums::default(); bucket_count], ..Served::default() };
    for engine in ENGINES.iter() {
        reader.add_engine(engine, &mut served)?;
    }
    let mut notes: Vec<_> = reader.warnings.into_iter().collect();
    let loaded = served.into_curve(steps.step_s, traffic.only_model.as_deref(), &mut notes).and_then(
        |(curve, origin)| {
            let origin = Origin { file: Some(server.to_string()), ..origin };
            notes.extend(origin.merged_models_note());
            traffic.load_curve(curve, origin, notes, context_tokens)
        },
    );
    Ok(loaded.map_err(|error| error.in_file(&server))?)
}

/// The ends of the buckets that cover the range, and how many there are.
fn bucket_ends(now_unix_s: f64, since_s: f64) -> (Steps, usize) {
    let wanted_s = (since_s / LEAST_BUCKETS).clamp(SHORTEST_BUCKET_S, USUAL_BUCKET_S);
    let count = (since_s / wanted_s).floor().clamp(1.0, MOST_BUCKETS);
    let step_s = (since_s / count).round();
    (
        Steps { start_unix_s: now_unix_s - (count - 1.0) * step_s, end_unix_s: now_unix_s, step_s },
        count as usize,
    )
}

struct Reader<'a> {
    fetcher: Fetcher,
    server: &'a Endpoint,
    /// The user's label filters, each after a comma.
    filters: String,
    only_model: Option<&'a str>,
    steps: Steps,
    bucket_count: usize,
    warnings: BTreeSet<String>,
}

impl Reader<'_> {
    fn add_engine(&mut self, engine: &'static Engine, served: &mut Served) -> Result<(), SourceError> {
        for counters in &engine.counters {
            let requests = self.increases(engine, &counters.requests)?;
            if requests.is_empty() {
                continue;
            }
            served.engines.push(&engine.name);
            for series in &requests {
                let model = series.labels.get(MODEL_LABEL).map(|name| name.escape_debug().to_string());
                *served.models.entry(model.unwrap_or_default()).or_default() += total(series);
            }
            let requests = self.by_bucket(&requests);
            let prompts = self.read_by_bucket(engine, &counters.prompt)?;
            let outputs = self.read_by_bucket(engine, &counters.output)?;
            let cached_shares = self.cached_shares(engine)?;
            served.tells_of_cache |= cached_shares.is_some();
            for (index, sums) in served.buckets.iter_mut().enumerate() {
                let prompt_tokens = prompts[index].unwrap_or(0.0);
                sums.has_scrapes |= requests[index].is_some();
                sums.requests += requests[index].unwrap_or(0.0);
                sums.prompt_tokens += prompt_tokens;
                sums.output_tokens += outputs[index].unwrap_or(0.0);
                sums.cached_tokens +=
                    prompt_tokens * cached_shares.as_ref().map_or(0.0, |shares| shares[index]);
            }
            served.prompt_bins.extend(self.bins(engine, &engine.prompt_histogram)?);
            served.output_bins.extend(self.bins(engine, &engine.output_histogram)?);
            break;
        }
        Ok(())
    }

    /// How much a counter rose in each bucket, summed over replicas. `increase` allows for restarts.
    fn increases(&mut self, engine: &Engine, metric: &str) -> Result<Vec<Series>, SourceError> {
        let selector =
            format!("{{__name__=~\"{}{metric}\"{}{}}}", engine.prefix, engine.filter, self.filters);
        let query = format!("sum by ({MODEL_LABEL}, le) (increase({selector}[{}s]))", self.steps.step_s);
        let mut matrix = query_range(&self.fetcher, self.server, &query, self.steps)?;
        self.warnings.extend(matrix.warnings);
        for series in &mut matrix.series {
            series.points.retain(|&(_, increase)| increase.is_finite() && increase >= 0.0);
        }
        Ok(matrix.series)
    }

    fn is_selected(&self, series: &Series) -> bool {
        self.only_model.is_none_or(|model| series.labels.get(MODEL_LABEL).is_some_and(|own| own == model))
    }

    /// The sum of the selected models' series in each bucket, or None where none has a point.
    fn by_bucket(&self, all_series: &[Series]) -> Vec<Option<f64>> {
        let mut sums = vec![None; self.bucket_count];
        for &(unix_s, increase) in
            all_series.iter().filter(|series| self.is_selected(series)).flat_map(|series| &series.points)
        {
            let index = ((unix_s - self.steps.start_unix_s) / self.steps.step_s).round();
            if let Some(sum) = sums.get_mut(index as usize).filter(|_| index >= 0.0) {
                *sum = Some(sum.unwrap_or(0.0) + increase);
            }
        }
        sums
    }

    fn read_by_bucket(&mut self, engine: &Engine, metric: &str) -> Result<Vec<Option<f64>>, SourceError> {
        self.increases(engine, metric).map(|series| self.by_bucket(&series))
    }

    fn cached_shares(&mut self, engine: &Engine) -> Result<Option<Vec<f64>>, SourceError> {
        for CacheCounters { hits, queries } in &engine.cache {
            let hits = self.read_by_bucket(engine, hits)?;
            if hits.iter().any(Option::is_some) {
                let pairs = hits.into_iter().zip(self.read_by_bucket(engine, queries)?);
                let share = |(hits, queries): (Option<f64>, Option<f64>)| {
                    Some((hits? / queries.filter(|&sum| sum > 0.0)?).min(1.0))
                };
                return Ok(Some(pairs.map(|pair| share(pair).unwrap_or(0.0)).collect()));
            }
        }
        Ok(None)
    }

    /// Each bin's upper bound, with the requests of the whole range that are longer than the bound before it.
    fn bins(&mut self, engine: &Engine, metric: &str) -> Result<Vec<(f64, f64)>, SourceError> {
        let mut cumulative_by_model = BTreeMap::<_, Vec<_>>::new();
        let all_series = self.increases(engine, metric)?;
        for series in all_series.iter().filter(|series| self.is_selected(series)) {
            if let Some(bound) = series
                .labels
                .get("le")
                .and_then(|bound| bound.parse::<f64>().ok())
                .filter(|&bound| bound >= 0.0)
            {
                cumulative_by_model
                    .entry(series.labels.get(MODEL_LABEL))
                    .or_default()
                    .push((bound, total(series)));
            }
        }
        // Each model has bounds of its own, up to its context.
        let mut bins = Vec::new();
        for cumulative in cumulative_by_model.into_values() {
            let mut below = 0.0;
            for (bound, count) in merged(cumulative) {
                bins.push((bound, (count - below).max(0.0)));
                below = count.max(below);
            }
        }
        Ok(bins)
    }
}

fn total(series: &Series) -> f64 {
    series.points.iter().map(|&(_, increase)| increase).sum()
}

/// Bins in the order of their bounds, those with one bound added up. `1` and `1.0` are two labels for one bound.
fn merged(mut bins: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    bins.sort_by(|one, other| one.0.total_cmp(&other.0));
    let groups = bins.chunk_by(|one, other| one.0 == other.0);
    groups.map(|group| (group[0].0, group.iter().map(|&(_, count)| count).sum())).collect()
}

#[derive(Clone, Copy, Default)]
struct Sums {
    has_scrapes: bool,
    requests: f64,
    prompt_tokens: f64,
    output_tokens: f64,
    cached_tokens: f64,
}

/// What all the engines served.
#[derive(Default)]
struct Served {
    engines: Vec<&'static str>,
    /// Requests by model, before `--only-model` is applied.
    models: BTreeMap<String, f64>,
    buckets: Vec<Sums>,
    tells_of_cache: bool,
    prompt_bins: Vec<(f64, f64)>,
    output_bins: Vec<(f64, f64)>,
}

impl Served {
    fn into_curve(
        self,
        span_s: f64,
        only_model: Option<&str>,
        notes: &mut Vec<String>,
    ) -> Result<(LoadCurve, Origin), Error> {
        let models = self.models.into_iter().map(|(name, requests)| (name, requests.round() as u64));
        let mut origin = Origin {
            format: format!("{} metrics in Prometheus", self.engines.join(" and ")),
            models: models.filter(|(name, requests)| !name.is_empty() && *requests > 0).collect(),
            ..Origin::default()
        };
        let Some(first) = self.buckets.iter().position(|sums| sums.has_scrapes) else {
            return Err(match only_model.filter(|_| !origin.models.is_empty()) {
                Some(model) => Error::new(format!("`--only-model`: no request is for {}", excerpt(model)))
                    .remedy(format!("give the whole name of one of {}", origin.listed_models())),
                None => Error::new("it has no metrics of vLLM or SGLang in that range").remedy(
                    "check `--label`, and that it scrapes the engines; a short `--since` may hold too few scrapes",
                ),
            });
        };
        origin.models.retain(|name, _| only_model.is_none_or(|model| model == name));
        let missing = self.buckets.iter().filter(|sums| !sums.has_scrapes).count();
        if missing > 0 {
            notes.push(format!(
                "{} of {} buckets of {span_s} s have no scrapes. The curve starts with the first that has, and \
                 takes the others to have no requests",
                thousands(missing as u64),
                thousands(self.buckets.len() as u64),
            ));
        }
        notes.push("an engine counts a request when it ends, so a fleet that was overloaded shows what it served and not what it was sent".to_owned());

        // An increase is extrapolated, and so has a fraction. Rounding the running sum keeps the total.
        let (mut exact, mut given) = (0.0, 0);
        let mut buckets = Vec::new();
        for (index, sums) in self.buckets[first..].iter().enumerate() {
            // Requests without output are embeddings, or were aborted before they began.
            let stated =
                if sums.prompt_tokens > 0.0 && sums.output_tokens > 0.0 { sums.requests } else { 0.0 };
            let mean = |tokens: f64| if stated > 0.0 { tokens / stated } else { 0.0 };
            exact += stated;
            let requests = exact.round() as u64 - given;
            given += requests;
            buckets.push(Bucket {
                start_s: index as f64 * span_s,
                span_s,
                requests,
                prompt_tokens: mean(sums.prompt_tokens),
                output_tokens: mean(sums.output_tokens),
                cached_tokens: self.tells_of_cache.then(|| mean(sums.cached_tokens)),
            });
        }
        let shape = |bins: Vec<(f64, f64)>| match bins.iter().any(|&(_, count)| count > 0.0) {
            true => LengthShape::Histogram(merged(bins)),
            false => LengthShape::Fixed,
        };
        Ok((LoadCurve::new(buckets)?.with_shapes(shape(self.prompt_bins), shape(self.output_bins)), origin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_the_range_and_hold_enough_scrapes() {
        for (since_s, step_s, count) in
            [(30.0, 30.0, 1), (600.0, 100.0, 6), (7.0 * DAY_S, 300.0, 2016), (366.0 * DAY_S, 3162.0, 10_000)]
        {
            let (steps, buckets) = bucket_ends(2e9, since_s);
            assert_eq!((steps.step_s, buckets), (step_s, count));
            assert_eq!(steps.end_unix_s - steps.start_unix_s, step_s * (count - 1) as f64);
        }
    }
}
