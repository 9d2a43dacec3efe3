//! Synthetic traffic, from the options that describe it.

use berth_files::{Error, Result, thousands};

use crate::population::Demand;
use crate::sessions::MAX_SESSION_REQUESTS;
use crate::shape::{Drawn, Shape};
use crate::traffic::refuse;
use crate::{Loaded, Origin, Trace, Traffic, synthetic};

/// A steady state is drawn from a sample of this many turns, or of this many sessions if that is more.
const SAMPLE_REQUESTS: f64 = 30_000.0;
const SAMPLE_SESSIONS: f64 = 20.0;

impl Traffic {
    pub(crate) fn generate(&self, context_tokens: Option<u32>) -> Result<Loaded> {
        let (demand, shape) = (self.synthetic_demand()?, Shape::of(self));
        if !shape.has_turns() {
            let of_turns = [self.turn_tokens.map(|_| "turn-tokens"), self.think.map(|_| "think")];
            refuse(of_turns, "needs `--turns` of 2 or more")?;
        }
        let mut notes = Vec::new();
        let trace = match shape.has_turns() && !self.no_sessions {
            true => self.generate_sessions(&shape, demand, context_tokens, &mut notes)?,
            false => self.generate_requests(&shape, demand, context_tokens)?,
        };
        let arrivals = match demand {
            Demand::Concurrency(open) if self.rate.is_none() => format!("{} at once", thousands(open.into())),
            _ => self.arrivals(),
        };
        let lengths = match (self.workload, shape.prompt.spread) {
            (Some(preset), _) => format!("the shape of `{preset}`"),
            (None, 0.0) => "fixed lengths".to_owned(),
            (None, spread) => format!("lengths with spread {spread}"),
        };
        let origin = Origin { format: format!("synthetic: {arrivals}, {lengths}"), ..Origin::default() };
        Ok(Loaded { trace, curve: None, origin, notes })
    }

    fn synthetic_demand(&self) -> Result<Demand> {
        let (has_prompt, has_output) = (self.prompt.is_some(), self.output.is_some());
        let cause = match (self.demand(), self.workload) {
            (Some(demand), preset) if preset.is_some() || (has_prompt && has_output) => return Ok(demand),
            (None, None) if !has_prompt && !has_output => "no traffic is given",
            (None, _) => "`--rate` is missing",
            (Some(_), _) if !has_prompt => "`--prompt` is missing",
            (Some(_), _) => "`--output` is missing",
        };
        Err(Error::new(cause).remedy(
            "give `--trace FILE`, or `--rate`, `--prompt` and `--output`; `--concurrency` can stand for the rate, \
             and `--workload` for the lengths",
        ))
    }

    fn generate_requests(&self, shape: &Shape, demand: Demand, context_tokens: Option<u32>) -> Result<Trace> {
        let count = self.requests.unwrap_or(match (self.rate, demand) {
            (None, Demand::Concurrency(clients)) => synthetic::default_closed_requests(clients),
            (rate, _) => {
                let rate = rate.unwrap_or_default();
                synthetic::default_requests(rate)
                    .max(synthetic::requests_to_settle(rate, self.output.unwrap_or(0).into()))
            }
        });
        let mut trace = match (self.workload, self.prompt.zip(self.output)) {
            (None, Some((prompt, output))) if !shape.has_turns() => {
                Trace::new(synthetic::lengths(count, prompt, output, shape.prompt.spread, self.seed())?)
            }
            _ if shape.has_turns() => {
                Trace::new(self.draw_shape(shape, count, u64::MAX, context_tokens)?.trace.requests)
            }
            _ => self.draw_shape(shape, count, 1, context_tokens)?.trace,
        };
        self.give_times(&mut trace)?;
        if let (None, None, Demand::Concurrency(clients)) = (self.requests, self.rate, demand) {
            trace.stagger_clients(clients);
        }
        Ok(trace)
    }

    fn generate_sessions(
        &self,
        shape: &Shape,
        demand: Demand,
        context_tokens: Option<u32>,
        notes: &mut Vec<String>,
    ) -> Result<Trace> {
        let count = self.requests.unwrap_or(SAMPLE_REQUESTS.max(SAMPLE_SESSIONS * shape.turns.mean) as u64);
        let most_turns = match (self.requests, demand) {
            (Some(count), Demand::Concurrency(open))
                if (count as f64) < f64::from(open) * shape.turns.mean =>
            {
                let most = (count / u64::from(open)).max(1);
                notes.push(format!(
                    "`--requests` leaves {} open sessions {most} turns each, so their contexts stay short; \
                     leave it out for whole sessions",
                    thousands(open.into())
                ));
                most
            }
            _ => u64::MAX,
        };
        let Drawn { mut trace, compactions } = self.draw_shape(shape, count, most_turns, context_tokens)?;
        if let Some(context_tokens) = context_tokens.filter(|_| compactions > 0) {
            notes.push(format!(
                "a session is compacted when it would outgrow the context of {} tokens, which is once in {} turns",
                thousands(context_tokens.into()),
                thousands(count / compactions)
            ));
        }
        match self.requests {
            Some(_) => self.give_times(&mut trace).map(|()| trace),
            None => trace.steady_state(demand, self.seed()),
        }
    }

    fn draw_shape(
        &self,
        shape: &Shape,
        count: u64,
        most_turns: u64,
        context_tokens: Option<u32>,
    ) -> Result<Drawn> {
        if count > MAX_SESSION_REQUESTS {
            let most = thousands(MAX_SESSION_REQUESTS);
            return Err(Error::new(format!("`--turns` and `--workload` make at most {most} requests"))
                .remedy("lower `--requests`"));
        }
        shape.draw(count, most_turns, context_tokens, self.seed())
    }
}
