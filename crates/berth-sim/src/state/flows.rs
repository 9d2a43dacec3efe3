//! Jobs that run on several stages at once, and the rates at which they share them.

use berth_lang::program::Share;
use smallvec::SmallVec;

use super::calendar::Ticket;
use super::stage::PlainJob;
use super::task::TaskId;

pub(crate) struct Flow {
    /// Its `work` is what remains.
    pub(crate) job: PlainJob,
    pub(crate) stages: SmallVec<[usize; 2]>,
    share: Share,
    rate: f64,
}

/// A stage that carries flows, while rates are handed out.
struct Link {
    stage: usize,
    capacity: f64,
    left: f64,
    flows: usize,
    unrated: usize,
    carried: f64,
}

#[derive(Default)]
pub(crate) struct Flows {
    /// In job order.
    flows: Vec<Flow>,
    updated: f64,
    /// The event of the next completion, and the flow that it completes.
    pub(crate) completion: Option<(Ticket, usize)>,
    /// In stage order, as of the last re-plan.
    links: Vec<Link>,
}

impl Flows {
    pub(crate) fn len(&self) -> usize {
        self.flows.len()
    }

    fn remaining(&self, flow: &Flow, now: f64) -> f64 {
        (flow.job.work - flow.rate * (now - self.updated)).max(0.0)
    }

    fn update(&mut self, now: f64) {
        if now > self.updated {
            for index in 0..self.flows.len() {
                self.flows[index].job.work = self.remaining(&self.flows[index], now);
            }
            self.updated = now;
        }
    }

    pub(crate) fn add(&mut self, now: f64, job: PlainJob, stages: SmallVec<[usize; 2]>, share: Share) {
        self.update(now);
        // A job with a latency arrives after younger ones. The re-plan that follows renews `completion`.
        let place = self.flows.partition_point(|flow| flow.job.number < job.number);
        self.flows.insert(place, Flow { job, stages, share, rate: 0.0 });
    }

    pub(crate) fn of(&self, task: TaskId) -> Option<usize> {
        self.flows.iter().position(|flow| flow.job.task == Some(task))
    }

    pub(crate) fn remove(&mut self, now: f64, index: usize) -> Flow {
        self.update(now);
        self.completion = None;
        self.flows.remove(index)
    }

    pub(crate) fn work(&self, stage: usize, now: f64) -> f64 {
        let here = self.flows.iter().filter(|flow| flow.stages.contains(&stage));
        here.fold(0.0, |sum, flow| sum + self.remaining(flow, now))
    }

    /// Each stage that carried flows at the last re-plan, and the share of its capacity that they took.
    pub(crate) fn carried(&self) -> impl Iterator<Item = (usize, f64)> {
        self.links.iter().map(|link| (link.stage, link.carried / link.capacity))
    }

    /// Rates every flow anew, and gives the time and the index of the next to complete.
    pub(crate) fn replan(&mut self, now: f64, capacity_of: impl Fn(usize) -> f64) -> Option<(f64, usize)> {
        self.update(now);
        let Self { flows, links, .. } = self;
        let place = |links: &[Link], stage: usize| links.partition_point(|link| link.stage < stage);
        links.clear();
        for (flow, &stage) in flows.iter().flat_map(|flow| flow.stages.iter().map(move |stage| (flow, stage)))
        {
            let at = place(links, stage);
            if links.get(at).is_none_or(|link| link.stage != stage) {
                let capacity = capacity_of(stage);
                links
                    .insert(at, Link { stage, capacity, left: capacity, flows: 0, unrated: 0, carried: 0.0 });
            }
            links[at].flows += 1;
            links[at].unrated += usize::from(flow.share == Share::MaxMin);
        }
        for flow in flows.iter_mut() {
            let shares = flow.stages.iter().map(|&stage| &links[place(links, stage)]);
            flow.rate = match flow.share {
                Share::Bottleneck => {
                    shares.fold(f64::INFINITY, |rate, l| rate.min(l.capacity / l.flows as f64))
                }
                Share::MaxMin => f64::NAN,
            };
        }
        // Max-min fairness: the tightest stage rates its flows, which then take from their other stages.
        loop {
            let offers = links.iter().filter(|l| l.unrated > 0).map(|l| (l.stage, l.left / l.unrated as f64));
            let Some((tightest, offer)) = offers.reduce(|a, b| if b.1 < a.1 { b } else { a }) else { break };
            for flow in flows.iter_mut().filter(|flow| flow.rate.is_nan() && flow.stages.contains(&tightest))
            {
                flow.rate = offer.max(0.0);
                for &stage in &flow.stages {
                    let at = place(links, stage);
                    links[at].left -= flow.rate;
                    links[at].unrated -= 1;
                }
            }
        }
        for flow in flows.iter() {
            for &stage in &flow.stages {
                let at = place(links, stage);
                links[at].carried += flow.rate;
            }
        }
        let moving = flows.iter().enumerate().filter(|(_, flow)| flow.rate > 0.0);
        let ends = moving.map(|(index, flow)| (now + (flow.job.work / flow.rate).max(0.0), index));
        ends.reduce(|a, b| if b.0 < a.0 { b } else { a })
    }
}
