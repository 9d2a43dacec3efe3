//! A workload's estimates, cheapest first.

use std::collections::BTreeSet;

use berth_placement::{Estimate, Workload};

use super::provenance;
use crate::text::{
    Cell, Style, Table, duration_ms, harmless, labelled, money, percent, significant, thousands,
};

const TAGS: &str = "MEASURED: predicted by a model that was fitted to real runs of this kind on this accelerator.\n\
                    prior: extrapolated from other runs and the datasheet.";

pub fn estimates(workload: &Workload, estimates: &[Estimate]) -> String {
    let sized = workload.arrival_rps.is_some();
    let fleet = if sized { &[">replicas", ">busy", ">p99 TTFT"][..] } else { &[] };
    let headings = [
        &["silicon", "basis", ">chips"],
        fleet,
        &[">$/h", ">$/Mtok", ">TTFT", ">TPOT", ">80% band", ">tokens/s", "bound"],
    ];
    let table = table(&headings.concat(), estimates, |estimate| {
        let mut cells = vec![estimate.n_devices.to_string()];
        if let Some(p99_ttft_ms) = estimate.p99_ttft_ms {
            cells.extend([
                thousands(estimate.replicas.into()),
                percent(estimate.utilization),
                duration_ms(p99_ttft_ms),
            ]);
        }
        cells.extend([
            money(estimate.price_hr),
            money(estimate.cost_per_mtok),
            duration_ms(estimate.ttft_ms),
            duration_ms(estimate.tpot_ms),
            band(estimate.tpot_band_ms, |ms| significant(ms, 2)),
            significant(estimate.tokens_per_s, 3),
            estimate.bound.map_or("", |bound| bound.name()).to_owned(),
        ]);
        cells
    });
    let meaning = "TTFT is one request on an idle replica, and TPOT a decode step of the whole batch; the band is \
                   TPOT's, in ms.";
    format!("{}\n{table}\n{}", heading(workload), footnotes(workload, estimates, meaning))
}

pub fn premiums(workload: &Workload, estimates: &[Estimate]) -> String {
    let headings = ["silicon", "basis", ">chips", ">$/h", ">$/Mtok", ">80% band", ">ratio", ">premium"];
    let table = table(&headings, estimates, |estimate| {
        let premium = estimate.placement_premium;
        vec![
            thousands(u64::from(estimate.n_devices) * u64::from(estimate.replicas)),
            money(estimate.price_hr),
            money(estimate.cost_per_mtok),
            band(estimate.cost_band_per_mtok, money),
            format!("{:.2}×", 1.0 + premium),
            if premium == 0.0 { "cheapest".into() } else { format!("+{:.0}%", 100.0 * premium) },
        ]
    });
    let meaning = "These premiums are PREDICTED, not observed. Give your own prices with --prices KEY=USD.";
    format!("{}\n{table}\n{}", heading(workload), footnotes(workload, estimates, meaning))
}

/// Each row is the silicon and its tag, then its figures or the reason why it has none.
fn table(headings: &[&str], estimates: &[Estimate], figures: impl Fn(&Estimate) -> Vec<String>) -> Table {
    let mut table = Table::new(headings);
    for estimate in estimates {
        let mut cells =
            vec![Cell::from(estimate.silicon.as_str()), provenance(estimate.provenance, estimate.measured)];
        if estimate.feasible {
            cells.extend(figures(estimate).into_iter().map(Cell::from));
        } else {
            cells.push(Cell::styled(format!("infeasible: {}", estimate.reason), Style::Dim));
        }
        table.row(cells);
    }
    table
}

fn band(band: Option<[f64; 2]>, shown: impl Fn(f64) -> String) -> String {
    band.map_or(String::new(), |[low, high]| format!("{} to {}", shown(low), shown(high)))
}

fn heading(workload: &Workload) -> String {
    let [prompt, output] =
        [workload.prompt_tokens, workload.output_tokens].map(|tokens| thousands(tokens as u64));
    let rate =
        workload.arrival_rps.map_or(String::new(), |rate| format!(", {} requests/s", significant(rate, 3)));
    let (name, dtype) = (harmless(&workload.model.name), workload.model.weight_dtype());
    labelled(
        "Workload",
        format!("{name} ({dtype}), batch {}, prompt {prompt}, output {output}{rate}", workload.batch),
    )
}

fn footnotes(workload: &Workload, estimates: &[Estimate], meaning: &str) -> String {
    let mut lines = vec![meaning.to_owned()];
    if workload.arrival_rps.is_none() {
        lines.push("$/Mtok is for a million output tokens at a full batch, and leaves out prefill.".into());
    }
    lines.push(TAGS.into());
    let feasible = estimates.iter().filter(|estimate| estimate.feasible);
    let unmeasured: BTreeSet<_> =
        feasible.flat_map(|estimate| &estimate.unmeasured).map(String::as_str).collect();
    if !unmeasured.is_empty() {
        lines.push(format!(
            "Bands are wider where no measurement covers: {}.",
            Vec::from_iter(unmeasured).join(", ")
        ));
    }
    lines.push("For tail latency on real traffic, or a model over several nodes, use `berth plan`.".into());
    Style::Dim.paint(lines.join("\n"))
}
