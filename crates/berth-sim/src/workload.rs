//! Where sessions get their turns from: nowhere, a trace of sessions, or a trace of requests.

use std::borrow::Cow;
use std::cell::OnceCell;

use berth_lang::program::{Arrive, Program, attribute};
use berth_traffic::{Prefixes, Request, Trace};

use crate::error::{Result, fail};
use crate::random::Stream;
use crate::session_trace::{TraceTurn, read_trace};

pub(crate) enum Source<'a> {
    None,
    Sessions {
        sessions: Vec<Vec<TraceTurn>>,
        ordered: bool,
    },
    Requests {
        trace: Box<Cow<'a, Trace>>,
        /// Worked out when a program first reads them, unless the caller gives them.
        prefixes: OnceCell<Option<Cow<'a, Prefixes>>>,
    },
}

impl<'a> Source<'a> {
    /// Reads the workload's file, unless `arrive trace` is given its requests.
    pub(crate) fn open(
        program: &Program,
        requests: Option<&'a Trace>,
        prefixes: Option<&'a Prefixes>,
    ) -> Result<Self> {
        Ok(match (&program.workload.arrive, requests, &program.workload.trace) {
            (Arrive::Trace { .. }, Some(trace), _) => Self::Requests {
                trace: Box::new(Cow::Borrowed(trace)),
                prefixes: prefixes.map_or_else(OnceCell::new, |given| Some(Cow::Borrowed(given)).into()),
            },
            (Arrive::Trace { .. }, None, Some(file)) => Self::Requests {
                trace: Box::new(Cow::Owned(Trace::read(&file.path).or_else(fail)?.trace)),
                prefixes: OnceCell::new(),
            },
            (Arrive::Trace { .. }, None, None) => {
                return fail(
                    "`arrive trace` has no trace; name one with `trace \"FILE\";` or the `trace` setting",
                );
            }
            (_, _, Some(file)) => {
                let sessions = read_trace(&file.path)?;
                let mut lengths = sessions.iter().flatten().flat_map(|turn| [turn.new, turn.out]);
                if let Some(length) =
                    lengths.find(|length| program.counts_whole_tokens && length.fract() != 0.0)
                {
                    return fail(format!(
                        "{}: `new` and `out` are whole numbers of tokens, not {length}",
                        file.path.display()
                    ));
                }
                Self::Sessions { sessions, ordered: file.ordered }
            }
            (_, _, None) => Self::None,
        })
    }

    #[inline]
    pub(crate) fn trace(&self) -> Option<&Trace> {
        match self {
            Self::Requests { trace, .. } => Some(trace),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn requests(&self) -> &[Request] {
        self.trace().map_or(&[], |trace| &trace.requests)
    }

    /// The session of a trace of sessions that a new session plays.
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
            Self::Requests { trace, .. } => {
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

    /// What the requests share, if anything.
    pub(crate) fn prefixes(&self) -> Option<&Prefixes> {
        let Self::Requests { trace, prefixes } = self else { return None };
        prefixes.get_or_init(|| trace.prefixes(None).map(Cow::Owned)).as_deref()
    }

    pub(crate) fn logged_hit(&self, request: usize) -> f64 {
        self.prefixes().map_or(0.0, |prefixes| prefixes.logged_hit(request).into())
    }

    /// `request.class`.
    pub(crate) fn class(&self, request: usize) -> f64 {
        self.trace().map_or(0.0, |trace| trace.class_of(request).into())
    }
}
