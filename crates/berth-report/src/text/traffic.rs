//! Traffic in words.

use berth_traffic::{CurveSummary, Description, Summary};

use super::{Table, count, duration_s, harmless, labelled, percent, significant, thousands};

/// `19,366 requests, 5.5/s (peak minute 8.4/s), longest 14,089 tokens`.
pub fn traffic_line(summary: &Summary) -> String {
    let rate = summary.rate_rps.map(|rate| format!(", {}/s", significant(rate, 2)));
    // In a handful of requests, the mean over a short span can exceed the busiest minute's rate.
    let peak = summary.peak_rate_rps.filter(|&peak| Some(peak) >= summary.rate_rps);
    let peak = peak.map(|rate| format!(" (peak minute {}/s)", significant(rate, 2)));
    format!(
        "{}{}{}, longest {}",
        count(summary.requests, "request"),
        rate.unwrap_or_default(),
        peak.unwrap_or_default(),
        count(summary.longest_tokens, "token")
    )
}

/// The whole description.
pub fn traffic(description: &Description) -> String {
    let Description { origin, summary, sessions, cached_share, curve } = description;
    let source = match &origin.file {
        Some(file) => format!("{} ({})", harmless(file), origin.format),
        None => origin.format.clone(),
    };
    let span = duration_s(summary.duration_s);
    let arrivals = match (curve, summary.gap_cv) {
        (Some(CurveSummary { buckets, busiest }), _) => format!(
            "over {span}, in {}; the busiest has {} and starts at {}",
            count(*buckets, "bucket"),
            count(busiest.requests, "request"),
            duration_s(busiest.start_s)
        ),
        (None, Some(cv)) => format!("over {span}, with a gap CV of {} (Poisson is 1)", significant(cv, 2)),
        (None, None) => "all at once".to_owned(),
    };
    let mut text = labelled("Source", source) + &labelled("Traffic", traffic_line(summary));
    text += &labelled("Arrivals", arrivals);
    if !origin.models.is_empty() {
        text += &labelled("Models", harmless(&origin.listed_models()));
    }
    if origin.skipped > 0 {
        text += &labelled("Left out", origin.listed_skips());
    }
    if let Some(sessions) = sessions {
        text += &labelled("Sessions", thousands(*sessions));
    }
    if let Some(share) = cached_share {
        text += &labelled("Cached", format!("{} of prompt tokens, where the log was made", percent(*share)));
    }
    if let (Some(ratio), Some(block)) = (summary.prefix_hit_ratio, summary.block_tokens) {
        let reuse =
            format!("{} of prompt tokens repeat an earlier prefix, in blocks of {block}", percent(ratio));
        text += &labelled("Prefixes", reuse);
    }
    let mut table = Table::new(["tokens", ">mean", ">p50", ">p90", ">p99", ">max", ">total"]);
    for (name, lengths) in [("prompt", &summary.prompt_tokens), ("output", &summary.output_tokens)] {
        let ranks = [lengths.p50, lengths.p90, lengths.p99, lengths.max].map(u64::from);
        let counts = ranks.into_iter().chain([lengths.total]).map(thousands);
        table.row([name.to_owned(), significant(lengths.mean, 3)].into_iter().chain(counts));
    }
    format!("{text}\n{table}")
}

#[cfg(test)]
mod tests {
    use berth_files::Input;
    use berth_traffic::Traffic;

    #[test]
    fn describes_a_trace() {
        let csv = b"arrival_s,prompt_tokens,output_tokens,hash_ids\n0,1024,10,1 2\n100,3000,30,1 2 3 4 5 6\n";
        let loaded = Traffic::default().load_from(Input::from_bytes("two.csv", csv).unwrap(), None).unwrap();
        let text = super::traffic(&loaded.describe().unwrap());
        insta::assert_snapshot!(
            ["\u{1b}[0m", "\u{1b}[1m", "\u{1b}[2m"].iter().fold(text, |text, code| text.replace(code, ""))
        );
    }
}
