//! What a window comes to, for one replica or several.

use serde::Serialize;

use crate::stats::{mean, ratio};
use crate::trace::{Histogram, Signal};
use crate::window::{Window, add_buckets};

/// Observed figures; `None` is unknown. Counts and rates add over replicas, ratios do not.
/// One scrape has no rates, and its means cover the server's lifetime.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    /// Of the worst replica, like the other peaks.
    pub peak_running: Option<f64>,
    pub peak_waiting: Option<f64>,
    pub kv_usage: Option<f64>,
    pub peak_kv_usage: Option<f64>,
    pub kv_capacity_tokens: Option<f64>,
    /// The other pools of a hybrid model: recurrent states, and the KV of sliding-window layers.
    pub state_usage: Option<f64>,
    pub window_usage: Option<f64>,
    pub compute_use: Option<f64>,
    pub bandwidth_use: Option<f64>,
    pub completed: Option<f64>,
    pub preemptions: Option<f64>,
    pub rejections: Option<f64>,
    pub arrival_rps: Option<f64>,
    pub completion_rps: Option<f64>,
    pub preemptions_per_s: Option<f64>,
    /// Prompt tokens computed, so without cache hits.
    pub prefill_tok_s: Option<f64>,
    pub output_tok_s: Option<f64>,
    pub steps_per_s: Option<f64>,
    /// As the engine estimates them, on the mean GPU.
    pub flops_per_gpu_s: Option<f64>,
    pub bytes_per_gpu_s: Option<f64>,
    pub prefix_hit_ratio: Option<f64>,
    /// Means, like the latencies.
    pub prompt_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub ttft_ms: Option<f64>,
    pub streaming_ttft_ms: Option<f64>,
    pub p99_ttft_ms: Option<Quantile>,
    pub token_gap_ms: Option<f64>,
    pub tpot_ms: Option<f64>,
    pub queue_ms: Option<f64>,
    pub prefill_ms: Option<f64>,
    pub e2e_ms: Option<f64>,
    pub transfer_ms: Option<f64>,
}

/// The bucket that holds a quantile, which is all that a histogram tells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Quantile {
    pub above: f64,
    /// None in the last bucket, which has no end.
    pub at_most: Option<f64>,
    /// The share of all observations that are over `above`.
    pub share_above: f64,
}

impl Figures {
    pub(crate) fn of(windows: &[Window]) -> Self {
        use Signal as S;
        type Read<'r> = &'r dyn Fn(&Window) -> Option<f64>;
        let each = |read: Read| windows.iter().filter_map(read).collect::<Vec<_>>().into_iter();
        let sum = |read: Read| each(read).reduce(|a, b| a + b);
        let total = |signal| sum(&|w| w.total(signal));
        let rate = |signal| sum(&|w| w.rate(signal));
        let level = |signal| sum(&|w| w.mean(signal));
        let average = |signal| mean(each(&|w| w.mean(signal)));
        let peak = |signal| each(&|w| w.peak(signal)).reduce(f64::max);
        let per_event = |histogram: Histogram| {
            let (sum, count) = histogram.sum_and_count();
            ratio(total(sum), total(count))
        };
        let ms = |histogram| per_event(histogram).map(|seconds| seconds * 1e3);
        let prefix_hit_ratio = match total(S::PrefixHits) {
            Some(hits) => ratio(Some(hits), total(S::PrefixQueries)).map(|share| share.min(1.0)),
            None => average(S::PrefixHitRatio),
        };
        let uncached = 1.0 - prefix_hit_ratio.unwrap_or(0.0);
        Self {
            running: level(S::Running),
            waiting: level(S::Waiting),
            peak_running: peak(S::Running),
            peak_waiting: peak(S::Waiting),
            kv_usage: average(S::KvUsage),
            peak_kv_usage: peak(S::KvUsage),
            kv_capacity_tokens: sum(&|w| w.gauge(S::KvCapacityTokens).last()),
            state_usage: average(S::StateUsage),
            window_usage: average(S::WindowUsage),
            compute_use: average(S::ComputeUse),
            bandwidth_use: average(S::BandwidthUse),
            completed: total(S::Completions),
            preemptions: total(S::Preemptions),
            rejections: total(S::Rejections),
            arrival_rps: sum(&|w| w.arrival_rps()),
            completion_rps: sum(&|w| w.completion_rps()),
            preemptions_per_s: rate(S::Preemptions),
            prefill_tok_s: rate(S::PrefillTokens).or_else(|| Some(rate(S::PromptTokens)? * uncached)),
            output_tok_s: rate(S::OutputTokens),
            steps_per_s: rate(S::Steps),
            flops_per_gpu_s: mean(each(&|w| w.rate(S::Flops))),
            bytes_per_gpu_s: mean(each(&|w| w.rate(S::MemoryBytes))),
            prefix_hit_ratio,
            prompt_tokens: per_event(Histogram::Prompt)
                .or_else(|| ratio(total(S::PromptTokens), total(S::TtftCount).or(total(S::Completions)))),
            output_tokens: per_event(Histogram::Output)
                .or_else(|| ratio(total(S::OutputTokens), total(S::Completions))),
            ttft_ms: ms(Histogram::Ttft).or_else(|| average(S::TtftMs)),
            streaming_ttft_ms: ms(Histogram::StreamingTtft),
            p99_ttft_ms: Quantile::of_latency_ms(windows, Histogram::Ttft, 99.0),
            token_gap_ms: ms(Histogram::TokenGap),
            tpot_ms: ms(Histogram::Tpot).or_else(|| average(S::TpotMs)),
            queue_ms: ms(Histogram::Queue).or_else(|| average(S::QueueMs)),
            prefill_ms: ms(Histogram::Prefill),
            e2e_ms: ms(Histogram::E2e),
            transfer_ms: ms(Histogram::Transfer).or_else(|| average(S::TransferMs)),
        }
    }
}

impl Quantile {
    /// The bucket that holds a percentile of a latency over these windows. None if nothing was observed.
    pub(crate) fn of_latency_ms(windows: &[Window], histogram: Histogram, percentile: f64) -> Option<Self> {
        let mut buckets = Vec::new();
        for window in windows {
            let in_ms = window.buckets(histogram).iter().map(|&(bound_s, count)| (bound_s * 1e3, count));
            add_buckets(&mut buckets, in_ms);
        }
        let count: f64 = windows.iter().filter_map(|window| window.total(histogram.sum_and_count().1)).sum();
        if buckets.is_empty() || count <= 0.0 {
            return None;
        }
        let at =
            buckets.iter().position(|bucket| 100.0 * bucket.1 >= percentile * count).unwrap_or(buckets.len());
        let (above, below) = at.checked_sub(1).map_or((0.0, 0.0), |before| buckets[before]);
        Some(Self {
            above,
            at_most: buckets.get(at).map(|bucket| bucket.0),
            share_above: 1.0 - below / count,
        })
    }
}
