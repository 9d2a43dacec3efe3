//! Where sessions get their turns from: nowhere, a trace of sessions, or a trace of requests.

use std::borrow::Cow;

use berth_lang::program::{Arrive, Workload, attribute};
use berth_traffic::{Request, Trace};

use crate::error::{Result, fail};
use crate::random::Stream;
use crate::session_trace::{TraceTurn, read_trace};

pub(crate) enum Source<'a> {
    None,
    Sessions { sessions: Vec<Vec<TraceTurn>>, ordered: bool },
    Requests(Box<Cow<'a, Trace>>),
}

impl<'a> Source<'a> {
    /// Reads the workload's file, unless `arrive trace` is given its requests.
    pub(crate) fn open(workload: &Workload, requests: Option<&'a Trace>) -> Result<Self> {
        Ok(match (&workload.arrive, requests, &workload.trace) {
            (Arrive::Trace { .. }, Some(trace), _) => Self::Requests(Box::new(Cow::Borrowed(trace))),
            (Arrive::Trace { .. }, None, Some(file)) => {
                Self::Requests(Box::new(Cow::Owned(Trace::read(&file.path).or_else(fail)?.trace)))
            }
            (Arrive::Trace { .. }, None, None) => {
                return fail(
                    "`arrive trace` has no trace; name one with `trace \"FILE\";` or the `trace` setting",
                );
            }
            (_, _, Some(file)) => Self::Sessions { sessions: read_trace(&file.path)?, ordered: file.ordered },
            (_, _, None) => Self::None,
        })
    }

    #[inline]
    pub(crate) fn requests(&self) -> &[Request] {
        match self {
            Self::Requests(trace) => &trace.requests,
            _ => &[],
        }
    }

    /// The trace's session or request that a new session plays.
    #[inline]
    pub(crate) fn session_for(&self, serial: u64, stream: &Stream) -> usize {
        match self {
            Self::Sessions { sessions, ordered: true } => serial as usize % sessions.len(),
            Self::Sessions { sessions, .. } => {
                stream.with(|rng| rng.range_u32(0, sessions.len() as u32 - 1)).unwrap_or(0) as usize
            }
            _ => serial as usize,
        }
    }

    /// Sets the attributes of a session's turn, counted from 0.
    #[inline]
    pub(crate) fn fill(&self, session: usize, turn: u64, attributes: &mut [f64]) {
        match self {
            Self::None => {}
            Self::Requests(trace) => {
                attributes[attribute::NEW] = f64::from(trace.requests[session].prompt_tokens);
                attributes[attribute::OUT] = f64::from(trace.requests[session].output_tokens);
            }
            Self::Sessions { sessions, .. } => {
                let rest = sessions[session].get(turn as usize..).unwrap_or(&[]);
                if let Some(row) = rest.first() {
                    (attributes[attribute::NEW], attributes[attribute::OUT]) = (row.new, row.out);
                    (attributes[attribute::THINK], attributes[attribute::FORCED]) = (row.think, row.forced);
                }
                attributes[attribute::MORE] = f64::from(rest.len() > 1);
            }
        }
    }

    /// A request's block hashes, the tokens of a block, and the tokens of its prompt.
    pub(crate) fn hashes(&self, request: usize) -> Option<(&[u64], f64, f64)> {
        let Self::Requests(trace) = self else { return None };
        let hashes = trace.hashes.as_ref()?;
        Some((
            hashes.of(request),
            f64::from(hashes.block_tokens()),
            f64::from(trace.requests[request].prompt_tokens),
        ))
    }
}
