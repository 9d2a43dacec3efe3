//! One simulated engine's metrics, moved forward in time.

use berth_plan::{Fleet, ReplicaSample, Served};

use super::histogram::{Histogram, REQUEST_S, TOKEN_S, TTFT_S, token_bounds};

/// One metric's lines for one engine.
pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) kind: &'static str,
    pub(super) lines: String,
}

/// A histogram that is observed when a request ends: its name, its bounds (none for tokens), and its value.
type AtEnd = (&'static str, Option<&'static [f64]>, fn(&Served) -> f64);

const AT_END: [AtEnd; 7] = [
    ("e2e_request_latency_seconds", Some(REQUEST_S), |it| it.end_s - it.arrival_s),
    ("request_queue_time_seconds", Some(REQUEST_S), |it| it.admitted_s - it.arrival_s),
    ("request_prefill_time_seconds", Some(REQUEST_S), |it| (it.first_token_s - it.admitted_s).max(0.0)),
    ("request_decode_time_seconds", Some(REQUEST_S), |it| it.end_s - it.first_token_s),
    ("request_time_per_output_token_seconds", Some(TOKEN_S), gap_s),
    ("request_prompt_tokens", None, |it| it.prompt_tokens.into()),
    ("request_generation_tokens", None, |it| it.output_tokens.into()),
];

fn gap_s(request: &Served) -> f64 {
    request.tpot_ms().unwrap_or(0.0) / 1e3
}

pub(super) struct Engine<'a> {
    labels: String,
    cache_labels: String,
    /// The latest first token first, so that the next is popped.
    upcoming: Vec<&'a Served>,
    /// Requests past their first token, with the gaps counted so far.
    decoding: Vec<(&'a Served, f64)>,
    prompt_tokens: f64,
    cached_tokens: f64,
    ttft: Histogram,
    gaps: Histogram,
    at_end: [Histogram; AT_END.len()],
}

impl<'a> Engine<'a> {
    pub(super) fn new(fleet: &Fleet, index: usize, mut upcoming: Vec<&'a Served>) -> Self {
        upcoming.sort_by(|a, b| b.first_token_s.total_cmp(&a.first_token_s));
        let model = fleet.model.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let settings = fleet.serving.settings;
        let (block, blocks) =
            (settings.block_size, fleet.serving.kv_capacity_tokens / u64::from(settings.block_size));
        let tokens = token_bounds(settings.max_model_len);
        Self {
            labels: format!("engine=\"{index}\",model_name=\"{model}\""),
            cache_labels: format!("block_size=\"{block}\",engine=\"{index}\",num_gpu_blocks=\"{blocks}\""),
            upcoming,
            decoding: Vec::new(),
            prompt_tokens: 0.0,
            cached_tokens: 0.0,
            ttft: Histogram::new(TTFT_S),
            gaps: Histogram::new(TOKEN_S),
            at_end: AT_END.map(|(_, bounds, _)| Histogram::new(bounds.unwrap_or(&tokens))),
        }
    }

    pub(super) fn advance(&mut self, now_s: f64) {
        while let Some(request) = self.upcoming.pop_if(|request| request.first_token_s <= now_s) {
            self.ttft.observe(request.first_token_s - request.arrival_s, 1.0);
            self.prompt_tokens += f64::from(request.prompt_tokens);
            self.cached_tokens += f64::from(request.cached_tokens);
            self.decoding.push((request, 0.0));
        }
        self.decoding.retain_mut(|(request, counted)| {
            // A replay keeps no single gaps, so a request's tokens are taken to be evenly spaced.
            let ended = request.end_s <= now_s;
            let gaps = match ended {
                true => f64::from(request.output_tokens - 1),
                false => ((now_s - request.first_token_s) / gap_s(request).max(f64::EPSILON)).floor(),
            };
            self.gaps.observe(gap_s(request), gaps - std::mem::replace(counted, gaps));
            for (histogram, (.., value)) in self.at_end.iter_mut().zip(AT_END).filter(|_| ended) {
                histogram.observe(value(request), 1.0);
            }
            !ended
        });
    }

    pub(super) fn families(&self, state: &ReplicaSample) -> Vec<Family> {
        let labels = &self.labels;
        let one = |name, kind, labels: &str, value: f64| Family {
            name,
            kind,
            lines: format!("vllm:{name}{{{labels}}} {value:?}\n"),
        };
        let histogram =
            |name, it: &Histogram| Family { name, kind: "histogram", lines: it.lines(name, labels) };
        let output_tokens = state.output_tokens.round();
        let mut steps = Histogram::new(&[]);
        steps.observe(0.0, state.steps as f64);
        steps.sum = self.prompt_tokens - self.cached_tokens + output_tokens;
        let ended = format!("{labels},finished_reason=\"length\"");
        let mut families = vec![
            one("num_requests_running", "gauge", labels, state.running.into()),
            one("num_requests_waiting", "gauge", labels, state.waiting.into()),
            one("kv_cache_usage_perc", "gauge", labels, state.kv_usage),
            one("cache_config_info", "gauge", &self.cache_labels, 1.0),
            one("num_preemptions_total", "counter", labels, state.preemptions as f64),
            one("prefix_cache_queries_total", "counter", labels, self.prompt_tokens),
            one("prefix_cache_hits_total", "counter", labels, self.cached_tokens),
            one("prompt_tokens_total", "counter", labels, self.prompt_tokens),
            one("generation_tokens_total", "counter", labels, output_tokens),
            one("request_success_total", "counter", &ended, self.at_end[0].count()),
            histogram("iteration_tokens_total", &steps),
            histogram("time_to_first_token_seconds", &self.ttft),
            histogram("inter_token_latency_seconds", &self.gaps),
        ];
        families.extend(AT_END.iter().zip(&self.at_end).map(|((name, ..), it)| histogram(name, it)));
        families
    }
}
