//! Scalers.

use super::Lowering;
use super::scope::Scope;
use super::types::Resource;
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{Expr, Ref, Scaler, ScalingRules};
use crate::syntax::ast::{self, Item, Path};

impl<'a> Lowering<'a> {
    pub(super) fn scalers(&mut self) -> Result<()> {
        for item in &self.ast.items {
            let Item::Scaler(written) = item else { continue };
            let scaler = self.scaler(written)?;
            self.program.scalers.push(scaler.clone());
            if let Some(rule) = scaler.broken_rule(&self.program) {
                refuse!(written.family.head.at, "{rule}");
            }
        }
        Ok(())
    }

    /// A whole family or array of stages.
    pub(super) fn family(&mut self, path: &'a Path<'a>) -> Result<Ref> {
        match self.resource(path)? {
            Resource::Stage(declaration) if path.index.is_none() => Ok(Ref { declaration, index: None }),
            _ => {
                refuse!(path.head.at, "a whole family of stages is wanted here"; "name one without an index")
            }
        }
    }

    fn scaler(&mut self, written: &'a ast::Scaler<'a>) -> Result<Scaler> {
        let stage = self.family(&written.family)?.declaration;
        let mut pools = Vec::new();
        for path in &written.pools {
            match self.resource(path)? {
                Resource::Pool(pool) if path.index.is_none() => pools.push(pool),
                _ => {
                    refuse!(path.head.at, "a whole array of pools is wanted here"; "name one without an index")
                }
            }
        }
        let (member, load) = &written.signal;
        let signal = self.within(Scope::default(), |this| {
            this.scope.bind(member.text, Expr::Member.into());
            this.number(load, Place::Signal)
        })?;

        let most = self.program.stages[stage].members() as f64;
        let mut setting = |word: &str, default: f64| {
            let stated = written.settings.iter().find(|(name, _)| name.text == word);
            stated.map_or(Ok(default), |(_, value)| self.constant(value))
        };
        let (least, period) = (setting("least", 1.0)?, setting("period", 0.0)?);
        Ok(Scaler {
            stage,
            pools,
            signal,
            target: setting("target", 0.0)?,
            tolerance: setting("tolerance", 0.0)?,
            least,
            initial: setting("initial", least)?,
            period,
            delay: setting("delay", 0.0)?,
            startup: setting("startup", 0.0)?,
            up: ScalingRules {
                window: setting("up_window", 0.0)?,
                members: setting("up_members", most)?,
                percent: setting("up_percent", 0.0)?,
            },
            down: ScalingRules {
                window: setting("down_window", 0.0)?,
                members: setting("down_members", most)?,
                percent: setting("down_percent", 0.0)?,
            },
            limit_period: setting("limit_period", period)?,
        })
    }
}
