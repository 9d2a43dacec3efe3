//! An engine's connector: the steps that load KV before a prefill, and save it after the decode.

use super::Lowering;
use super::relation::Relation;
use super::run::plain_run;
use super::scope::dotted;
use super::symbols::{CONNECTOR_RECORDS, EngineDeclaration};
use super::types::fold;
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{
    BinaryOp, Connector, Demand, Expr, Hold, PoolFn, Position, Ref, Save, Stmt, StmtKind, attribute,
};
use crate::syntax::ast::{self, Queue};

/// In the attribute `Q.from`: the entry was called without `from`.
const NO_SOURCE: f64 = -1.0;

impl<'a> Lowering<'a> {
    pub(super) fn connector(
        &mut self,
        declared: &EngineDeclaration<'a>,
        taking: Option<&Hold>,
    ) -> Result<Option<Connector>> {
        let Some(written) = &declared.engine.connector else { return Ok(None) };
        let (name, other) = (declared.engine.name, written.queue);
        let [loaded, load_done, saved] =
            CONNECTOR_RECORDS.map(|record| self.symbols.attributes[&format!("{name}.{record}")]);
        let load = self.optional(&written.load, Place::Load)?.unwrap_or(Expr::Number(0.0));
        let mut connector =
            Connector { load, load_steps: Vec::new(), save: None, loaded, load_done, loaded_observation: 0 };
        let is_above =
            |queue: &&Queue| (queue.name.at.line, queue.name.at.column) < (other.at.line, other.at.column);
        let queue = self.symbols.queues.get(other.text).map(|(queue, _)| *queue).filter(is_above);
        let relation =
            declared.queue.and(self.symbols.relations.get(name.text)).filter(|r| r.source == other.text);
        let (copy, after) = match (queue, relation.cloned()) {
            (Some(store), _) if store.plays("l2") => {
                (self.second_level(written, store, saved, &mut connector)?, None)
            }
            (Some(source), Some(relation)) => self.pull(written, source, &relation, &mut connector)?,
            (Some(_), None) if declared.queue.is_some() => {
                refuse!(name.at, "`{name}` takes no KV from `{other}`"; "add `kvt.nixl_pull ({other}, {name}, …);`")
            }
            _ => {
                refuse!(other.at, "`{other}` is neither an `l2` queue declared above nor this queue's source")
            }
        };
        let demands = taking.map_or(&[][..], |taking| &taking.demands);
        let Some(memory) = demands.iter().find(|demand| Some(demand.pool.declaration) == declared.memory)
        else {
            refuse!(
                other.at,
                "a connector loads into the pool on the engine's device, which `taking` must name"
            );
        };
        let load = StmtKind::Load(memory.pool.clone(), Expr::Attribute(loaded));
        connector.load_steps = placed(copy.into_iter().chain([load]).chain(after), other.at);
        Ok(Some(connector))
    }

    /// The assignment that tells a connector to a source which member a request comes from.
    pub(super) fn note_source(&mut self, stage: usize, at: Position) -> Result<Option<StmtKind>> {
        let Some(&from) = self.symbols.attributes.get(&source_attribute(&self.program.stages[stage].name))
        else {
            return Ok(None);
        };
        let member = match self.scope.inside.as_ref().and_then(|inside| inside.source.as_ref()) {
            Some(source) => source.member().unwrap_or(Expr::Number(0.0)),
            None => Expr::Number(NO_SOURCE),
        };
        self.spend(at, member.extent())?;
        Ok(Some(StmtKind::Set(from, member)))
    }

    /// The steps before the `load`, and the one after it.
    fn pull(
        &mut self,
        written: &ast::Connector,
        source: &Queue,
        relation: &Relation,
        connector: &mut Connector,
    ) -> Result<(Vec<StmtKind>, Option<StmtKind>)> {
        let at = written.queue.at;
        let Some(queue) = self
            .scope
            .queue()
            .filter(|_| written.load.is_some() && written.per_token.is_none() && written.save.is_none())
        else {
            refuse!(at, "a connector to a source queue has a `load`, and nothing else");
        };
        let from = Expr::Attribute(self.declare_attribute(source_attribute(queue.name.text), at)?);
        if queue.entries.iter().any(|entry| entry.source.is_none()) {
            let has_source = Expr::binary(BinaryOp::Ne, from.clone(), Expr::Number(NO_SOURCE));
            connector.load = Expr::Select(Box::new([has_source, connector.load.clone(), Expr::Number(0.0)]));
        }
        let member = source.size.is_some().then_some(from);
        let mut steps = Vec::from_iter(relation.push.then_some(StmtKind::Join));
        steps.extend(self.copy(relation, member.clone(), Expr::Attribute(connector.loaded), at)?);
        Ok((steps, Some(StmtKind::Release(self.indexed(self.symbols.leased[source.name.text], member, at)?))))
    }

    /// Gives the connector its `save`, and returns the run that comes before a `load`.
    fn second_level(
        &mut self,
        written: &'a ast::Connector<'a>,
        store: &Queue,
        saved: usize,
        connector: &mut Connector,
    ) -> Result<Vec<StmtKind>> {
        let at = written.queue.at;
        let Some(per_token) = self.optional(&written.per_token, Place::Statement)? else {
            refuse!(at, "a connector to an `l2` needs `per_token (TIME);`");
        };
        if written.load.is_none() && written.save.is_none() {
            refuse!(at, "a connector needs a `load`, a `save` or both");
        }
        let whole = |declaration| Ref { declaration, index: None };
        let stage = whole(self.symbols.stages[store.name.text]);
        let copy =
            |tokens| plain_run(vec![stage.clone()], fold(BinaryOp::Mul, tokens, per_token.clone()), None);
        let pool =
            store.pools().next().map(|pool| whole(self.symbols.pools[&dotted(Some(store), pool.text, None)]));
        if let Some((amount, pool)) = self.optional(&written.save, Place::Ending)?.zip(pool) {
            let beyond =
                Expr::binary(BinaryOp::Sub, Expr::Attribute(saved), Expr::Attribute(attribute::CACHED));
            let missing = Expr::binary(BinaryOp::Max, Expr::Number(0.0), beyond);
            let grow = StmtKind::Grow(pool.clone(), missing.clone());
            let body = placed([grow, copy(missing.clone()), StmtKind::Load(pool.clone(), missing)], at);
            let demands =
                vec![Demand { units: Expr::Pool(PoolFn::CachedIn, pool.clone()), pool, reserve: None }];
            let hold =
                Hold { demands, prefix: None, reuse: None, cache: Some(Expr::Attribute(saved)), lease: None };
            let steps = placed([StmtKind::Hold { hold: Box::new(hold), body }], at);
            connector.save = Some(Save { amount, saved, steps });
        }
        Ok(vec![copy(Expr::Attribute(connector.loaded))])
    }
}

/// No program can spell this name.
fn source_attribute(queue: &str) -> String {
    format!("{queue} from")
}

fn placed(steps: impl IntoIterator<Item = StmtKind>, at: Position) -> Vec<Stmt> {
    steps.into_iter().map(|kind| Stmt { at, kind }).collect()
}
