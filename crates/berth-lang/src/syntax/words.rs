//! The language's vocabulary.

use crate::program::{BinaryOp, Distribution, PoolFn, StageFn, Summary, UnaryOp, Var};

/// What to do about a form of serQ 0.1.6 in a program of one file.
pub(crate) const NEEDS_WORKLOAD_FILE: &str =
    "give the workload as a file of its own, with `--workload` or `workload=`";

pub(crate) const COMPARISON: u8 = 3;

/// Each with how tightly it binds.
pub(crate) const OPERATORS: [(&str, (BinaryOp, u8)); 12] = [
    ("||", (BinaryOp::Or, 1)),
    ("&&", (BinaryOp::And, 2)),
    ("<", (BinaryOp::Lt, COMPARISON)),
    ("<=", (BinaryOp::Le, COMPARISON)),
    (">", (BinaryOp::Gt, COMPARISON)),
    (">=", (BinaryOp::Ge, COMPARISON)),
    ("==", (BinaryOp::Eq, COMPARISON)),
    ("!=", (BinaryOp::Ne, COMPARISON)),
    ("+", (BinaryOp::Add, 4)),
    ("-", (BinaryOp::Sub, 4)),
    ("*", (BinaryOp::Mul, 5)),
    ("/", (BinaryOp::Div, 5)),
];

pub(crate) const UNARY_FUNCTIONS: [(&str, UnaryOp); 6] = [
    ("abs", UnaryOp::Abs),
    ("floor", UnaryOp::Floor),
    ("ceil", UnaryOp::Ceil),
    ("sqrt", UnaryOp::Sqrt),
    ("exp", UnaryOp::Exp),
    ("ln", UnaryOp::Ln),
];

pub(crate) const POOL_FUNCTIONS: [(&str, PoolFn); 9] = [
    ("used", PoolFn::Used),
    ("free", PoolFn::Free),
    ("queued", PoolFn::Queued),
    ("holders", PoolFn::Holders),
    ("cachedin", PoolFn::CachedIn),
    ("allocated", PoolFn::Allocated),
    ("blocksize", PoolFn::BlockSize),
    ("matched", PoolFn::Matched),
    ("offloaded", PoolFn::Offloaded),
];

pub(crate) const STAGE_FUNCTIONS: [(&str, StageFn); 10] = [
    ("queue", StageFn::Queue),
    ("busy", StageFn::Busy),
    ("work", StageFn::Work),
    ("budget_left", StageFn::BudgetLeft),
    ("est_lambda", StageFn::EstLambda),
    ("est_rho", StageFn::EstRho),
    ("est_wait", StageFn::EstWait),
    ("backlog", StageFn::Backlog),
    ("ready", StageFn::Ready),
    ("paid", StageFn::Paid),
];

pub(crate) const SUMMARIES: [(&str, Summary); 5] = [
    ("total", Summary::Total),
    ("count", Summary::Count),
    ("largest", Summary::Largest),
    ("smallest", Summary::Smallest),
    ("prefix_total", Summary::PrefixTotal),
];

pub(crate) const DISTRIBUTIONS: [(&str, Distribution); 6] = [
    ("exp", Distribution::Exp),
    ("det", Distribution::Det),
    ("uniform", Distribution::Uniform),
    ("erlang", Distribution::Erlang),
    ("h2", Distribution::H2),
    ("bernoulli", Distribution::Bernoulli),
];

/// Context variables as everything but a claim spells them.
pub(crate) const VARIABLES: [(&str, Var); 33] = [
    ("now", Var::Now),
    ("waited", Var::Waited),
    ("size", Var::Size),
    ("age", Var::Age),
    ("last", Var::Last),
    ("waiting", Var::Waiting),
    ("admission", Var::Admission),
    ("decoding", Var::Decoding),
    ("position", Var::Position),
    ("remaining", Var::Remaining),
    ("present", Var::Present),
    ("running.count", Var::RunningCount),
    ("running.decoding", Var::RunningDecoding),
    ("running.kv_decode", Var::RunningKvDecode),
    ("running.kv_prefill", Var::RunningKvPrefill),
    ("running.preempted", Var::RunningPreempted),
    ("waiting.count", Var::WaitingCount),
    ("waiting.admitted", Var::WaitingAdmitted),
    ("batch.tokens", Var::BatchTokens),
    ("batch.prefilled", Var::BatchPrefilled),
    ("batch.decoding", Var::BatchDecoding),
    ("batch.kv_decode", Var::BatchKvDecode),
    ("batch.kv_prefill", Var::BatchKvPrefill),
    ("batch.attention", Var::BatchAttention),
    ("request.input", Var::RequestInput),
    ("request.output", Var::RequestOutput),
    ("request.known", Var::RequestKnown),
    ("request.preempted", Var::RequestPreempted),
    ("request.hit", Var::RequestHit),
    ("request.loaded", Var::RequestLoaded),
    ("request.finished", Var::RequestFinished),
    ("request.class", Var::RequestClass),
    ("request.session_hash", Var::RequestSessionHash),
];

/// The variables of a claim over iterations.
pub(crate) const CLAIM_VARIABLES: [(&str, Var); 10] = [
    ("tokens", Var::BatchTokens),
    ("prefilled", Var::BatchPrefilled),
    ("decoders", Var::BatchDecoding),
    ("kv_decode", Var::BatchKvDecode),
    ("kv_prefill", Var::BatchKvPrefill),
    ("attention", Var::BatchAttention),
    ("residents", Var::RunningCount),
    ("demand", Var::Demand),
    ("served", Var::Served),
    ("arrived", Var::Arrived),
];

const KEYWORDS: &str = "Cost Size admission admit advance arrivals arrive at block branch budget by cache cap \
    choose chunk claim closed connector cost decode def delay device drop each else end engine every evict \
    exclusive execute fifo first fn fork forward from gauge given granule grow growing head held hidden hold \
    horizon if in init iteration join latency lease leases let lifo link load loop lru mark max memory min \
    most nic none observe of on only ordered per_token poisson pool preempt prefill prefix price ps release \
    renewal requeue reserve reuse run save schedule scheduler seed serve server session set shrink some spill \
    stage state step sum suspend tail taking to tool trace transfer turn use via warmup when while worker workload";

pub(crate) fn meaning<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == word).map(|(_, meaning)| *meaning)
}

pub(crate) fn spelling<T: PartialEq>(table: &[(&'static str, T)], meaning: T) -> Option<&'static str> {
    table.iter().find(|(_, other)| *other == meaning).map(|(name, _)| *name)
}

pub(crate) fn names<'t, T>(table: &'t [(&'t str, T)]) -> impl Iterator<Item = &'t str> {
    table.iter().map(|(name, _)| *name)
}

pub(crate) fn functions<'t>() -> impl Iterator<Item = &'t str> {
    (names(&UNARY_FUNCTIONS).chain(names(&POOL_FUNCTIONS)).chain(names(&STAGE_FUNCTIONS)))
        .chain(names(&SUMMARIES))
        .chain(["min", "max", "cost", "price"])
}

/// Whether the function's value changes as a run goes on.
pub(crate) fn reads_state(function: &str) -> bool {
    meaning(&POOL_FUNCTIONS, function).is_some_and(|function| function != PoolFn::BlockSize)
        || meaning(&STAGE_FUNCTIONS, function).is_some()
        || function == "price"
}

/// Whether the language supplies this name, so that nothing may be declared by it.
pub(crate) fn is_reserved(word: &str) -> bool {
    matches!(word, "inf" | "self" | "running" | "batch" | "request" | "admitted" | "preempted")
        || meaning(&VARIABLES, word).or(meaning(&CLAIM_VARIABLES, word)).is_some()
}

/// Whether a definition or a parameter of this name would rewrite the language's own words.
/// A function that is an extension is not one, so a 0.1.5 program may define it.
pub(crate) fn is_keyword(word: &str) -> bool {
    is_reserved(word)
        || !matches!(word, "matched" | "offloaded" | "backlog" | "ready" | "paid")
            && functions().chain(names(&DISTRIBUTIONS)).any(|name| name == word)
        || KEYWORDS.split(' ').any(|keyword| keyword == word)
}
