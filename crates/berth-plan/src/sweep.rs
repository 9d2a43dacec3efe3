//! Benchmark cases, each simulated on the deployment that `plan` would use.

use std::sync::Arc;

use berth_files::thousands;
use berth_fit::{Case, CaseRow, Figures, Load, Stat};
use berth_physics::Profile;
use berth_sim::Rng;
use berth_traffic::{Request, Trace};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::deployment::{Deployment, Group, Running};
use crate::distribution::Percentiles;
use crate::error::{Error, Result};
use crate::replay::{ReplayOptions, replay_running};
use crate::workload::Workload;

/// The most tokens, prompts and outputs together, that one case may ask for.
const MAX_CASE_TOKENS: f64 = 1e10;
const SEED: u64 = 1;

/// What `sweep` adds to a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    #[serde(flatten)]
    pub figures: Figures,
    /// The 80% error band of each figure.
    pub ttft_band_ms: Option<[f64; 2]>,
    pub tpot_band_ms: Option<[f64; 2]>,
    pub output_band_tok_s: Option<[f64; 2]>,
    /// Real measurements stand behind the accelerator.
    pub measured: bool,
    /// Why there is no prediction, or what it assumes.
    pub note: String,
}

/// One prediction for each row, in order. `done` is called as each is made.
pub fn sweep(rows: &[CaseRow], profile: &Profile, done: &(dyn Fn() + Sync)) -> Vec<Prediction> {
    let profile = Arc::new(profile.clone());
    let predict = |row: &CaseRow| {
        let case = row.case.as_ref().map_err(Error::new);
        let mut prediction = (case.and_then(|case| simulate_case(case, &profile)))
            .unwrap_or_else(|error| Prediction { note: error.to_string(), ..Prediction::default() });
        let notes: Vec<_> =
            row.note.iter().chain([&prediction.note]).filter(|note| !note.is_empty()).cloned().collect();
        prediction.note = notes.join("; ");
        done();
        prediction
    };
    rows.par_iter().map(predict).collect()
}

/// The simulator as the fitter takes it: none for a case that cannot run.
pub fn simulate_cases(cases: &[Case], profile: &Profile) -> Vec<Option<Figures>> {
    let profile = Arc::new(profile.clone());
    cases.par_iter().map(|case| Some(simulate_case(case, &profile).ok()?.figures)).collect()
}

/// The result depends on nothing but the arguments, so cases may run anywhere and in any order.
pub fn simulate_case(case: &Case, profile: &Arc<Profile>) -> Result<Prediction> {
    case.check().map_err(Error::new)?;
    if f64::from(case.requests()) * (case.prompt_tokens + case.output_tokens) > MAX_CASE_TOKENS {
        let most = thousands(MAX_CASE_TOKENS as u64);
        return Err(Error::new(format!("the case has more than {most} tokens; lower num_requests")));
    }
    let (layout, replica) = case.launched(profile).map_err(Error::new)?;
    let trace = requests(case);
    let mut workload = Workload::new(&trace);
    if let Load::Closed { concurrency } = case.load {
        workload.concurrency = Some(concurrency.min(case.requests()));
    }
    let deployment =
        Deployment::new(case.model.clone(), Group::new(case.silicon.clone(), layout, 1), profile.clone());
    let running = Running::new(replica, None, &deployment.features, &workload);
    let summary = replay_running(&deployment, &running, &workload, &ReplayOptions::default())?.summary;
    if summary.completed < summary.requests {
        return Err(Error::new("some requests do not fit in the KV cache"));
    }

    let centre = |values: Percentiles| if case.stat == Stat::Median { values.p50 } else { values.mean };
    let figures = Figures {
        ttft_ms: summary
            .ttft_ms
            .map(|values| if case.stat == Stat::Tail { values.max } else { centre(values) }),
        tpot_ms: summary.tpot_ms.map(centre),
        output_tok_s: Some(summary.output_tok_s),
    };
    let (evidence, context) = (&running.evidence, case.model.context_tokens);
    let mut notes: Vec<_> =
        evidence.unmeasured.iter().map(|feature| format!("no measurement covers {feature}")).collect();
    if case.prompt_tokens + case.output_tokens > f64::from(context) {
        notes.push(format!("requests are longer than the model's context of {}", thousands(context.into())));
    }
    Ok(Prediction {
        figures,
        ttft_band_ms: figures.ttft_ms.map(|ms| evidence.bands.ttft.around(ms)),
        tpot_band_ms: figures.tpot_ms.map(|ms| evidence.bands.tpot.around(ms)),
        output_band_tok_s: figures.output_tok_s.map(|rate| evidence.bands.throughput.around(rate)),
        measured: evidence.is_measured(),
        note: notes.join("; "),
    })
}

/// Lengths and gaps are evenly spaced quantiles in a seeded order, so a short run has the stated means.
fn requests(case: &Case) -> Trace {
    let mut rng = Rng::new(SEED);
    let [prompts, outputs, gaps] = [(); 3].map(|()| shuffled_quantiles(case.requests(), &mut rng));
    let length = |mean: f64, quantile: f64| {
        (mean * (1.0 + case.spread() * (2.0 * quantile - 1.0))).round().max(1.0) as u32
    };
    let mut now_s = 0.0;
    let requests = prompts.into_iter().zip(outputs).zip(gaps).map(|((prompt, output), gap)| {
        let arrival_s = now_s;
        if let Load::Poisson { rate_rps } = case.load {
            now_s -= gap.ln() / rate_rps;
        }
        let (prompt_tokens, output_tokens) =
            (length(case.prompt_tokens, prompt), length(case.output_tokens, output));
        Request { arrival_s, prompt_tokens, output_tokens }
    });
    Trace::new(requests.collect())
}

fn shuffled_quantiles(count: u32, rng: &mut Rng) -> Vec<f64> {
    let mut keyed: Vec<_> = (0..count).map(|rank| (rng.next_u64(), rank)).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, rank)| (f64::from(rank) + 0.5) / f64::from(count)).collect()
}
