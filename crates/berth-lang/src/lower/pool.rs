//! A pool's options.

use super::Lowering;
use crate::error::Result;
use crate::place::Place;
use crate::program::{Checkpoints, Offload, Preempt, Spill, Window};
use crate::syntax::ast::{self, PoolOption};

impl<'a> Lowering<'a> {
    /// The options that are constants, which come first since expressions may ask for a `blocksize`.
    pub(super) fn pool_sizes(&mut self) -> Result<()> {
        for pool in 0..self.program.pools.len() {
            let declared = &self.symbols.pool_declarations[pool];
            let (options, cap) = (&declared.pool.options, declared.cap);
            if let Some(cap) = cap {
                self.program.pools[pool].cap = self.constant(cap)?;
            }
            options.iter().try_for_each(|option| self.pool_size(pool, option))?;
        }
        Ok(())
    }

    pub(super) fn pool_policies(&mut self) -> Result<()> {
        for pool in 0..self.program.pools.len() {
            let options = &self.symbols.pool_declarations[pool].pool.options;
            options.iter().try_for_each(|option| self.pool_policy(pool, option))?;
        }
        Ok(())
    }

    fn pool_size(&mut self, pool: usize, option: &'a PoolOption<'a>) -> Result<()> {
        match option {
            PoolOption::Cap(cap) => self.program.pools[pool].cap = self.constant(cap)?,
            PoolOption::Block(block) => {
                self.program.pools[pool].block = Some(self.positive(block, "a block")?)
            }
            PoolOption::Window { tokens, share } => {
                let tokens = self.positive(tokens, "a window")?;
                let fraction = |share| {
                    self.such_that(share, "a share must be from 0 to 1", |f| (0.0..=1.0).contains(&f))
                };
                let share = share.as_ref().map_or(Ok(1.0), fraction)?;
                self.program.pools[pool].window = (share > 0.0).then_some(Window { tokens, share });
            }
            PoolOption::State(state) => {
                let is_size = |units: f64| units >= 0.0 && units.is_finite();
                self.program.pools[pool].state =
                    self.such_that(state, "a state must be finite, and 0 or more", is_size)?;
            }
            PoolOption::Publish(moment) => self.program.pools[pool].publish = Some(*moment),
            PoolOption::Checkpoint { every, slots, each } => {
                let mut count = |written: &'a Option<_>, otherwise| {
                    written.as_ref().map_or(Ok(otherwise), |slots| self.positive(slots, "a number of slots"))
                };
                let (slots, slots_of_a_holder) = (count(slots, f64::INFINITY)?, count(each, 0.0)?);
                let every = self.positive(every, "the tokens between checkpoints")?;
                self.program.pools[pool].checkpoints = Some(Checkpoints { every, slots, slots_of_a_holder });
            }
            PoolOption::Offload { cap, rate } => {
                let (cap, rate) =
                    (self.positive(cap, "an offload's size")?, self.positive(rate, "an offload's rate")?);
                self.program.pools[pool].offload = Some(Offload { cap, rate });
            }
            _ => {}
        }
        Ok(())
    }

    fn pool_policy(&mut self, pool: usize, option: &'a PoolOption<'a>) -> Result<()> {
        match option {
            PoolOption::Evict(keys) => {
                self.program.pools[pool].evict_by = self.numbers(keys, Place::EvictionKey)?
            }
            PoolOption::Queue { keys, every } => {
                self.program.pools[pool].queue_by = self.numbers(keys, Place::QueueKey)?;
                self.program.pools[pool].queue_every = self.tick(every)?;
            }
            PoolOption::Preempt { keys, .. } if keys.is_empty() => {
                self.program.pools[pool].preempt = Preempt::None
            }
            PoolOption::Preempt { keys, requeue_tail } => {
                let keys = self.numbers(keys, Place::PreemptionKey)?;
                self.program.pools[pool].preempt = Preempt::Holds { keys, requeue_tail: *requeue_tail };
            }
            PoolOption::PreemptLeases { keys, every, suspend_by } => {
                self.program.pools[pool].preempt = Preempt::Leases {
                    keys: self.numbers(keys, Place::PreemptionKey)?,
                    every: self.tick(every)?,
                    suspend_by: self.numbers(suspend_by, Place::PreemptionKey)?,
                };
            }
            PoolOption::ReserveHeld => self.program.pools[pool].reserve_held = true,
            PoolOption::Spill { pool: target, stage, work, when } => {
                let (symbols, [target, stage]) = (&self.symbols, [*target, *stage].map(ast::Path::from));
                self.program.pools[pool].spill = Some(Spill {
                    pool: *symbols.pools.get(target.head.text).ok_or_else(|| self.unknown_pool(&target))?,
                    stage: *symbols.stages.get(stage.head.text).ok_or_else(|| self.unknown_stage(&stage))?,
                    work: self.number(work, Place::EvictionKey)?,
                    when: self.number(when, Place::EvictionKey)?,
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, every: &'a Option<ast::Expr<'a>>) -> Result<Option<f64>> {
        every.as_ref().map(|every| self.positive(every, "the time between ticks")).transpose()
    }
}
