//! An entry sees only its own queue and what it is handed, whether or not anything calls it.

use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::limits::MAX_NAMES;
use crate::lower::{CONNECTOR_RECORDS, ENGINE_RECORDS};
use crate::syntax::ast::{Arrive, Ast, Entry, Expr, ExprKind, Hold, Item, Part, Path, Queue, Stmt, StmtKind};
use crate::syntax::words;

type Names<'a> = FxHashSet<&'a str>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Body,
    Header,
    PrefixKey,
}

struct Sight<'s, 'a> {
    ast: &'s Ast<'a>,
    queue: &'s Queue<'a>,
    entry: &'s Entry<'a>,
    /// What every entry may read anywhere.
    common: &'s Names<'a>,
    locals: Names<'a>,
    /// Of holds and aggregates, the innermost last.
    bound: Vec<&'a str>,
    /// The locals that every path so far has set.
    set: Names<'a>,
}

pub(super) fn check(ast: &Ast) -> Result<()> {
    let mut common = Names::from_iter(["cached", "computed"]);
    common.extend(
        ast.items
            .iter()
            .filter_map(|item| if let Item::Let { name, .. } = item { Some(name) } else { None })
            .filter(|name| !name.at.in_workload)
            .map(|name| name.text),
    );
    if matches!(ast.workload.arrive, Arrive::Trace(_)) {
        common.extend(["new", "out"]);
    }
    for queue in ast.queues() {
        for entry in queue.entries.iter().filter(|entry| !entry.is_route()) {
            let locals: Names = entry.assigned().collect();
            if locals.len() > MAX_NAMES {
                return Err(Error::at(
                    entry.verb.at,
                    format!("a program has at most {MAX_NAMES} attributes"),
                ));
            }
            let mut bound = Vec::from_iter(entry.parameter.map(|parameter| parameter.text));
            for part in &queue.parts {
                if let Part::Engine(engine) = part {
                    bound.extend(engine.registers.iter().map(|(name, _)| name.text));
                }
            }
            Sight { ast, queue, entry, common: &common, locals, bound, set: Names::default() }
                .block(&entry.body)?;
        }
    }
    Ok(())
}

impl<'a> Sight<'_, 'a> {
    fn block(&mut self, block: &[Stmt<'a>]) -> Result<()> {
        for stmt in block {
            self.own_parts(stmt)?;
            match &stmt.kind {
                StmtKind::Hold(hold) => self.hold(hold)?,
                StmtKind::If(..) | StmtKind::While(..) | StmtKind::Fork(_) => {
                    let [then, otherwise] = stmt.blocks();
                    let before = self.set.clone();
                    self.block(then)?;
                    let after_then = std::mem::replace(&mut self.set, before);
                    self.block(otherwise)?;
                    self.set.retain(|name| after_then.contains(name));
                }
                StmtKind::Mark(_) => {}
                _ => self.set.extend(stmt.assigned().map(|(name, _)| name.text)),
            }
        }
        Ok(())
    }

    fn own_parts(&mut self, stmt: &Stmt<'a>) -> Result<()> {
        if let Some((name, _)) = stmt.assigned().filter(|_| !matches!(stmt.kind, StmtKind::Mark(_)))
            && self.entry.parameter.is_some_and(|parameter| parameter.text == name.text)
        {
            return Err(self.refusal("assigns its parameter", &name.into(), "assign a name of its own"));
        } else if let Some(pool) =
            stmt.pools().into_iter().find(|pool| pool.field.is_none() && !self.is_own_pool(pool))
        {
            return Err(self.refusal(
                "holds",
                pool,
                "an entry holds only its queue's pools, and the KV of its source",
            ));
        }
        stmt.operands().into_iter().try_for_each(|operand| self.expr(operand, Reader::Body))
    }

    fn hold(&mut self, hold: &Hold<'a>) -> Result<()> {
        let outer = self.bound.len();
        self.bound.extend(hold.bindings.iter().map(|(name, _)| name.text));
        let mut header: Vec<_> =
            hold.clauses.header().chain(hold.clauses.chain().iter().map(|(_, n)| n)).collect();
        for (name, value) in hold.bindings.iter().rev() {
            let names_it =
                |kind: &ExprKind| matches!(kind, ExprKind::Path(path) if path.head.text == name.text);
            if header.iter().any(|read| read.find(&names_it).is_some()) {
                header.push(value);
            } else {
                self.expr(value, Reader::Body)?;
            }
        }
        header.into_iter().try_for_each(|read| self.expr(read, Reader::Header))?;
        hold.clauses.chain().iter().try_for_each(|(key, _)| self.expr(key, Reader::PrefixKey))?;
        let ending = hold.clauses.cache.iter().chain(hold.lease.iter().map(|(_, time)| time));
        ending.into_iter().try_for_each(|read| self.expr(read, Reader::Body))?;
        self.block(&hold.body)?;
        self.bound.truncate(outer);
        Ok(())
    }

    fn expr(&mut self, expr: &Expr<'a>, reader: Reader) -> Result<()> {
        let mut children = expr.children();
        match &expr.kind {
            ExprKind::Path(path) => self.name(path, reader)?,
            ExprKind::Call("cost", _) => drop(children.drain(..children.len().saturating_sub(1))),
            ExprKind::Call(function, _) if *function == "blocksize" || words::reads_state(function) => {
                if let Some(subject) = children.first().and_then(|subject| subject.as_path()) {
                    self.subject(subject)?;
                    children.splice(..1, subject.index.as_deref());
                }
            }
            ExprKind::Aggregate(_, variable, _) => self.bound.push(variable),
            _ => {}
        }
        children.into_iter().try_for_each(|child| self.expr(child, reader))?;
        if matches!(expr.kind, ExprKind::Aggregate(..)) {
            self.bound.pop();
        }
        Ok(())
    }

    fn name(&self, path: &Path, reader: Reader) -> Result<()> {
        let (head, in_body) = (path.head.text, reader == Reader::Body);
        let is_record = |field| ENGINE_RECORDS.contains(&field) || CONNECTOR_RECORDS.contains(&field);
        let (is_seen, hint) = if self.bound.contains(&head) || self.common.contains(head) {
            (true, "")
        } else if self.locals.contains(head) {
            (
                in_body || self.set.contains(head),
                "a hold's header reads only what the entry has `set` above it",
            )
        } else if words::is_reserved(head) {
            (in_body || head != "now", "a hold's header in an entry does not read the clock")
        } else if self.ast.workload.hidden.iter().any(|hidden| hidden.text == head) {
            (in_body, "it is hidden, so a hold's header may not read it")
        } else {
            let is_own_record = head == self.queue.name.text && path.field.is_some_and(is_record);
            let hint = "an entry reads its parameter, its own attributes, constants and `hidden` attributes";
            (is_own_record || head == "serial" && reader == Reader::PrefixKey, hint)
        };
        if is_seen { Ok(()) } else { Err(self.refusal("reads", path, hint)) }
    }

    fn subject(&self, path: &Path) -> Result<()> {
        let is_seen = match path.field {
            None => self.is_own_pool(path) || path.head.text == self.queue.name.text,
            Some(_) => self.ast.queues().any(|queue| queue.name.text == path.head.text && queue.plays("l2")),
        };
        let hint = "an entry reads only its queue's stage and pools, by their bare names; the server reads across queues";
        if is_seen { Ok(()) } else { Err(self.refusal("reads", path, hint)) }
    }

    fn is_own_pool(&self, path: &Path) -> bool {
        self.queue.pools().chain(self.entry.source).any(|own| own.text == path.head.text)
    }

    fn refusal(&self, deed: &str, path: &Path, hint: &str) -> Error {
        let (queue, verb, line) = (self.queue.name, self.entry.verb, path.head.at.line);
        Error::at(verb.at, format!("`{queue}.{verb}` {deed} `{path}`, on line {line}, and may not"))
            .hint(hint)
    }
}
