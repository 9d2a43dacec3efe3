//! Where in the program the lowering stands.

use rustc_hash::FxHashSet;

use super::Lowering;
use super::types::Typed;
use crate::error::Result;
use crate::program::{Expr, Position, Ref};
use crate::syntax::ast::{Entry, Queue};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Side {
    /// A pool, a stage, a gauge or a claim.
    #[default]
    Declaration,
    /// `init` or `turn`.
    Sizes,
    Session,
    Server,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub side: Side,
    pub inside: Option<Inside<'a>>,
    /// Names that stand for an expression, the innermost last.
    pub bindings: Vec<Binding<'a>>,
    /// The entries that are being written out, one inside the other.
    pub callers: Vec<&'a Entry<'a>>,
    /// Where the innermost of them is called.
    pub called_at: Option<Position>,
    pub in_claim: bool,
    pub in_gauge: bool,
    /// The innermost `hold` or `fork` of this side, which a server's `end` may not be in.
    pub enclosing: Option<&'static str>,
}

pub(super) struct Binding<'a> {
    pub name: &'a str,
    pub value: Typed,
    pub is_read: bool,
}

/// One member of a queue, whose parts go by their bare names.
pub(super) struct Inside<'a> {
    pub queue: &'a Queue<'a>,
    /// `None` if the queue is not a family.
    pub member: Option<Expr>,
    pub entry: Option<&'a Entry<'a>>,
    /// What the entry assigns, which become attributes of the queue.
    pub locals: FxHashSet<&'a str>,
    pub source: Option<Source>,
}

/// The leased pool of the member that an entry was called `from`, and where the call says so.
#[derive(Clone)]
pub(super) struct Source {
    pub pool: Ref,
    pub at: Position,
}

impl Source {
    pub fn member(&self) -> Option<Expr> {
        self.pool.index.as_deref().cloned()
    }
}

impl<'a> Scope<'a> {
    pub fn queue(&self) -> Option<&'a Queue<'a>> {
        self.inside.as_ref().map(|inside| inside.queue)
    }

    pub fn bind(&mut self, name: &'a str, value: Typed) {
        self.bindings.push(Binding { name, value, is_read: false });
    }

    /// The attribute's full name, if the entry that is being lowered assigns it.
    pub fn local(&self, name: &str, field: Option<&str>) -> Option<String> {
        let inside = self.inside.as_ref().filter(|inside| inside.locals.contains(name))?;
        Some(dotted(Some(inside.queue), name, field))
    }
}

/// `QUEUE.name.field`, of the parts that there are.
pub(super) fn dotted(queue: Option<&Queue>, name: &str, field: Option<&str>) -> String {
    let parts = [queue.map(|queue| queue.name.text), Some(name), field];
    parts.into_iter().flatten().collect::<Vec<_>>().join(".")
}

impl<'a> Lowering<'a> {
    pub(super) fn within<T>(
        &mut self,
        scope: Scope<'a>,
        inner: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = inner(self);
        self.scope = outer;
        result
    }
}
