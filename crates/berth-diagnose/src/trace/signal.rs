//! The names of the neutral trace: everything that a rule may know about an engine.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// How a signal behaves over time, and so how series and samples combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An amount at one instant. The parts of a replica add up.
    Level,
    /// A share from 0 to 1, never added.
    Ratio,
    /// A limit or a mean that holds for the whole replica, never added.
    Fact,
    /// A total since the process started. Only its increase counts.
    Counter,
}

macro_rules! signals {
    ($($variant:ident $name:literal $kind:ident $meaning:literal,)*) => {
        /// One quantity in a sample.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Signal {
            $(#[doc = $meaning] $variant,)*
        }

        impl Signal {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its key in a trace.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }

            #[cfg(test)]
            pub(crate) fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

signals! {
    Running "running" Level "Requests in the batch.",
    Waiting "waiting" Level "Requests not yet admitted, and preempted ones.",
    WaitingDeferred "waiting_deferred" Level "Waiting requests held by something other than capacity.",
    Paused "paused" Level "Requests that are preempted at this instant.",
    TransferWaiting "transfer_waiting" Level "Requests whose KV cache is in transit.",
    KvUsage "kv_usage" Ratio "Share of the KV cache that requests hold.",
    StateUsage "state_usage" Ratio "Share of a hybrid model's recurrent state pool that requests hold.",
    WindowUsage "window_usage" Ratio "Share of the separate pool of sliding-window layers that requests hold.",
    ComputeUse "compute_use" Ratio "Share of the time that the matrix units are busy.",
    BandwidthUse "bandwidth_use" Ratio "Share of the time that the memory interface is busy.",
    PrefixHitRatio "prefix_hit_ratio" Ratio "Cached share of prompt tokens, where no counters give it.",
    ArrivalRps "arrival_rps" Level "Arrivals a second, where no counter gives them.",
    CompletionRps "completion_rps" Level "Completions a second, where no counter gives them.",
    TtftMs "ttft_ms" Fact "Mean time to first token, where no histogram gives it.",
    TpotMs "tpot_ms" Fact "Mean time per output token, where no histogram gives it.",
    QueueMs "queue_ms" Fact "Mean time in the queue, where no histogram gives it.",
    TransferMs "transfer_ms" Fact "Mean time of a KV transfer, where no histogram gives it.",
    KvCapacityTokens "kv_capacity_tokens" Fact "Tokens that the KV cache holds.",
    MaxNumSeqs "max_num_seqs" Fact "The engine's limit on running requests.",
    StatePoolSeqs "state_pool_seqs" Fact "Running requests that the recurrent state pool has room for.",
    MaxNumBatchedTokens "max_num_batched_tokens" Fact "The engine's limit on tokens in a step.",
    LongestRequestTokens "longest_request_tokens" Fact "Prompt and output of the longest request so far.",
    StartedAtS "started_at_s" Fact "Unix time at which the process started.",
    SilentS "silent_s" Fact "Seconds before this sample of which the source says nothing. Rates leave them out.",
    Arrivals "arrivals_total" Counter "Requests received.",
    Completions "completions_total" Counter "Requests ended, for any reason.",
    Rejections "rejections_total" Counter "Requests refused at admission.",
    Preemptions "preemptions_total" Counter "Requests evicted from the batch.",
    TransferFailures "transfer_failures_total" Counter "KV transfers that failed.",
    PromptTokens "prompt_tokens_total" Counter "Prompt tokens, cached ones included.",
    PrefillTokens "prefill_tokens_total" Counter "Prompt tokens that were computed.",
    OutputTokens "output_tokens_total" Counter "Tokens generated.",
    Steps "steps_total" Counter "Engine steps.",
    PrefixHits "prefix_hits_total" Counter "Tokens or blocks found in the prefix cache.",
    PrefixQueries "prefix_queries_total" Counter "Tokens or blocks looked up in the prefix cache.",
    Flops "flops_total" Counter "FLOPs on one GPU, as the engine estimates them.",
    MemoryBytes "memory_bytes_total" Counter "Bytes read and written on one GPU, as the engine estimates them.",
    TtftSum "ttft_sum_s" Counter "Sum of the times to first token.",
    TtftCount "ttft_count" Counter "First tokens.",
    StreamingTtftSum "streaming_ttft_sum_s" Counter "Sum of the times to first token of streamed requests.",
    StreamingTtftCount "streaming_ttft_count" Counter "First tokens of streamed requests.",
    TokenGapSum "token_gap_sum_s" Counter "Sum of the gaps between a request's outputs.",
    TokenGapCount "token_gap_count" Counter "Gaps between a request's outputs.",
    TpotSum "tpot_sum_s" Counter "Sum of the requests' times per output token.",
    TpotCount "tpot_count" Counter "Requests with a time per output token.",
    QueueSum "queue_sum_s" Counter "Sum of the requests' times in the queue.",
    QueueCount "queue_count" Counter "Requests with a time in the queue.",
    PrefillSum "prefill_sum_s" Counter "Sum of the requests' times in prefill.",
    PrefillCount "prefill_count" Counter "Requests with a time in prefill.",
    E2eSum "e2e_sum_s" Counter "Sum of the requests' whole latencies.",
    E2eCount "e2e_count" Counter "Requests with a whole latency.",
    TransferSum "transfer_sum_s" Counter "Sum of the times of KV transfers.",
    TransferCount "transfer_count" Counter "KV transfers.",
    PromptSum "prompt_sum_tokens" Counter "Sum of the prompt lengths of finished requests.",
    PromptCount "prompt_count" Counter "Finished requests with a prompt length.",
    OutputSum "output_sum_tokens" Counter "Sum of the output lengths of finished requests.",
    OutputCount "output_count" Counter "Finished requests with an output length.",
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Signal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(deserializer)?;
        Self::ALL.iter().copied().find(|signal| signal.name() == typed).ok_or_else(|| {
            let hint = berth_files::did_you_mean(&typed, Self::ALL.iter().map(|signal| signal.name()));
            de::Error::custom(format!("unknown signal {}{hint}", berth_files::excerpt(&typed)))
        })
    }
}

/// A distribution: two counters and, where a quantile is of use, buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Histogram {
    Ttft,
    StreamingTtft,
    TokenGap,
    Tpot,
    Queue,
    Prefill,
    E2e,
    Transfer,
    Prompt,
    Output,
}

impl Histogram {
    pub(crate) fn sum_and_count(self) -> (Signal, Signal) {
        match self {
            Self::Ttft => (Signal::TtftSum, Signal::TtftCount),
            Self::StreamingTtft => (Signal::StreamingTtftSum, Signal::StreamingTtftCount),
            Self::TokenGap => (Signal::TokenGapSum, Signal::TokenGapCount),
            Self::Tpot => (Signal::TpotSum, Signal::TpotCount),
            Self::Queue => (Signal::QueueSum, Signal::QueueCount),
            Self::Prefill => (Signal::PrefillSum, Signal::PrefillCount),
            Self::E2e => (Signal::E2eSum, Signal::E2eCount),
            Self::Transfer => (Signal::TransferSum, Signal::TransferCount),
            Self::Prompt => (Signal::PromptSum, Signal::PromptCount),
            Self::Output => (Signal::OutputSum, Signal::OutputCount),
        }
    }

    /// The latencies that can have a target, and the lengths for rebuilding the load.
    pub(crate) fn keeps_buckets(self) -> bool {
        matches!(
            self,
            Self::Ttft | Self::StreamingTtft | Self::Tpot | Self::E2e | Self::Prompt | Self::Output
        )
    }
}
