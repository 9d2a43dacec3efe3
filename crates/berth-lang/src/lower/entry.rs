//! A call of a queue's entry is replaced by the entry's body.

use super::Lowering;
use super::reference::check_index;
use super::scope::{Inside, Scope, Side, Source};
use crate::error::{Error, Result, refuse};
use crate::program::{Expr, Position, Ref, Stmt};
use crate::syntax::ast::{self, Call, Entry, Path, Queue};

impl<'a> Lowering<'a> {
    pub(super) fn entry_call(
        &mut self,
        at: Position,
        call: &'a Call<'a>,
        block: &mut Vec<Stmt>,
    ) -> Result<()> {
        let (entry, scope) = self.callee(at, call)?;
        let body = self.within(*scope, |this| this.block(&entry.body));
        block.extend(body.map_err(|error| error.in_call(at))?);
        if let Some((from, (to, amount))) = call.from.as_ref().zip(call.to.as_ref()) {
            block.extend(self.delivery(from, to, amount)?);
        }
        Ok(())
    }

    fn callee(&mut self, at: Position, call: &'a Call<'a>) -> Result<(&'a Entry<'a>, Box<Scope<'a>>)> {
        if self.scope.side != Side::Server {
            refuse!(at, "only the server calls a queue's entry"; "the session writes `turn;`");
        }
        let (queue, member) = self.queue_member(&call.queue)?;
        let entry = select_entry(at, queue, call)?;
        if self.scope.callers.iter().any(|caller| std::ptr::eq(*caller, entry)) {
            refuse!(at, "`{}.{}` calls itself, directly or not", queue.name, entry.verb);
        }
        let callers = [&self.scope.callers[..], &[entry]].concat();
        let mut scope = Scope { side: Side::Server, callers, called_at: Some(at), ..Scope::default() };
        if call.arguments.len() != entry.parameter.iter().len() {
            refuse!(
                at,
                "`{}` takes {} argument(s), not {}",
                call.verb,
                entry.parameter.iter().len(),
                call.arguments.len()
            );
        }
        for (parameter, argument) in entry.parameter.iter().zip(&call.arguments) {
            not_drawn(argument, at)?;
            scope.bind(parameter.text, self.term(argument)?);
        }
        let source =
            entry.source.zip(call.from.as_ref()).map(|(source, from)| self.source(at, source.text, from));

        let locals = entry.assigned().filter(|_| !entry.is_route()).collect();
        scope.inside =
            Some(Inside { queue, member, entry: Some(entry), locals, source: source.transpose()? });
        Ok((entry, Box::new(scope)))
    }

    fn queue_member(&mut self, path: &'a Path<'a>) -> Result<(&'a Queue<'a>, Option<Expr>)> {
        let Some(&(queue, size)) = self.symbols.queues.get(path.head.text).filter(|_| path.field.is_none())
        else {
            return Err(super::expr::unknown(path, "queue", self.symbols.queues.keys()));
        };
        let Some(index) = &path.index else { return check_index(path, None, size).map(|()| (queue, None)) };
        if size.is_none() {
            refuse!(path.head.at, "`{path}` is one queue, and takes no index");
        }
        not_drawn(index, path.head.at)?;
        Ok((queue, Some(self.plain(index)?)))
    }

    fn source(&mut self, at: Position, declared: &str, from: &'a Path<'a>) -> Result<Source> {
        if from.to_string() != declared {
            refuse!(at, "this entry takes its KV `from {declared}`, not from `{from}`");
        }
        let (_, member) = self.queue_member(from)?;
        let pool = Ref { declaration: self.symbols.leased[declared], index: member.map(Box::new) };
        Ok(Source { pool, at: from.head.at })
    }
}

fn select_entry<'a>(at: Position, queue: &'a Queue<'a>, call: &Call) -> Result<&'a Entry<'a>> {
    let (name, verb) = (queue.name, call.verb);
    let is_transfer = verb == "transfer";
    let entry = (queue.entries.iter()).find(|entry| {
        entry.verb.text == verb && (is_transfer || entry.source.is_some() == call.from.is_some())
    });
    let Some(entry) = entry else {
        let spelling = |entry: &Entry| match entry.source {
            Some(source) => format!("`{} (…) from {source}`", entry.verb),
            None => format!("`{} (…)`", entry.verb),
        };
        let entries: Vec<_> = queue.entries.iter().map(spelling).collect();
        let hint = if entries.is_empty() {
            "it has none".to_owned()
        } else {
            format!("it has {}", entries.join(" and "))
        };
        return Err(Error::at(at, format!("queue `{name}` has no such entry")).hint(hint));
    };
    if is_transfer && (call.from.is_none() || call.to.is_none()) {
        refuse!(at, "a transfer needs a source and a destination"; "write `{name}.transfer (…) from P to Q (n);`");
    } else if !is_transfer && call.to.is_some() {
        refuse!(at, "only a link's `transfer` has a `to`");
    }
    Ok(entry)
}

fn not_drawn(written: &ast::Expr, at: Position) -> Result<()> {
    if written.draws() {
        refuse!(at, "an entry's argument and indices are copied to each use, so they may not draw";
            "draw into an attribute first, with `set`");
    }
    Ok(())
}
