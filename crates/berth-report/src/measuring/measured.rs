//! What was measured, by berth or by another tool.

use std::collections::BTreeMap;

use berth_measure::import::Run;
use berth_measure::record::Record;
use berth_measure::sound::Tally;

use super::or_dash;
use crate::text::{Cell, Style, Table, count, duration_ms, harmless, labelled, significant, thousands};

pub fn sounding(tally: &Tally, file: &str) -> String {
    let file = harmless(file);
    let mut written = format!("{} to {file}", count(tally.records.len() as u64, "record"));
    for (cells, fate) in [
        (tally.cells_kept, "already there"),
        (tally.cells_failed, "failed"),
        (tally.cells_refused, "refused"),
        (tally.cells_skipped, "too long"),
    ] {
        if cells > 0 {
            written += &format!(", {} {fate}", count(cells as u64, "cell"));
        }
    }
    let mut summary = labelled("Wrote", written);
    if tally.failures.total() > 0 {
        summary += &labelled("Failures", tally.failures.to_string());
    }
    if tally.records.is_empty() {
        return summary;
    }
    let next = labelled("Next", format!("berth calibrate {file} --out profile.json"));
    format!("{}\n{summary}{next}", cells(&tally.records))
}

/// The middle figure of each cell's repetitions.
fn cells(records: &[Record]) -> Table {
    let mut cells = BTreeMap::<_, Vec<&Record>>::new();
    for record in records {
        cells
            .entry((record.batch, record.avg_prompt_tokens, record.avg_output_tokens))
            .or_default()
            .push(record);
    }
    let mut table = Table::new([">batch", ">prompt", ">output", ">reps", ">tail TTFT", ">TPOT"]);
    for ((batch, prompt, output), reps) in cells {
        let middle = |latency_ms: fn(&&Record) -> f64| {
            let mut all: Vec<_> = reps.iter().map(latency_ms).collect();
            all.sort_by(f64::total_cmp);
            duration_ms(all[(all.len() - 1) / 2])
        };
        let sizes = [batch, prompt, output, reps.len() as u32].map(|size| thousands(size.into()));
        table.row(sizes.into_iter().chain([middle(|r| r.measured_ttft_ms), middle(|r| r.measured_tpot_ms)]));
    }
    table
}

pub fn runs(runs: &[Run]) -> String {
    let files = runs.chunk_by(|a, b| a.file == b.file).map(|runs| {
        let Run { file, tool, model, .. } = &runs[0];
        let model = model.as_ref().filter(|_| runs.iter().all(|run| run.model == *model));
        let of = model.map_or(String::new(), |model| format!(", {}", harmless(model)));
        let mut table = Table::new([
            ">run",
            "load",
            ">completed",
            ">failed",
            ">prompt",
            ">output",
            ">tokens/s",
            ">mean TTFT",
            ">mean TPOT",
            "",
        ]);
        for run in runs {
            let figures = [
                run.run.to_string(),
                load(run),
                thousands(run.completed),
                or_dash(run.failed, thousands),
                significant(run.mean_prompt_tokens, 3),
                significant(run.mean_output_tokens, 3),
                or_dash(run.output_tok_s, |rate| significant(rate, 3)),
                or_dash(run.mean_ttft_ms, duration_ms),
                or_dash(run.mean_tpot_ms, duration_ms),
            ];
            let flag = run
                .contradicting_tpot_ms
                .map(|ms| format!("contradicted: latencies imply {}", duration_ms(ms)));
            table.row(
                figures
                    .map(Cell::from)
                    .into_iter()
                    .chain([Cell::styled(flag.unwrap_or_default(), Style::Bad)]),
            );
        }
        format!("{} ({tool}{of})\n{table}", Style::Bold.paint(harmless(file)))
    });
    files.collect::<Vec<_>>().join("\n")
}

fn load(run: &Run) -> String {
    let rate =
        run.offered_rps.filter(|rate| rate.is_finite()).map(|rate| format!("{}/s", significant(rate, 3)));
    match (rate, run.concurrency_limit.map(|clients| count(clients, "client"))) {
        (Some(rate), Some(clients)) => format!("{rate}, {clients}"),
        (Some(one), None) | (None, Some(one)) => one,
        (None, None) if run.offered_rps.is_some() => "all at once".into(),
        (None, None) => "unknown".into(),
    }
}
