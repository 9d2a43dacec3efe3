//! What each side of a 0.1.6 pair may read of the other: the server its parameters, and the workload the reply.

use super::Lowering;
use super::scope::Side;
use super::types::Typed;
use crate::error::{Error, Result, refuse};
use crate::program::{Expr, Position, attribute};
use crate::syntax::ast::Path;

impl Lowering<'_> {
    /// The value of `reply.r`. None if the path is something else.
    pub(super) fn reply(&self, path: &Path) -> Result<Option<Typed>> {
        let (Some(interface), "reply", Some(field)) = (&self.ast.interface, path.head.text, path.field)
        else {
            return Ok(None);
        };
        let at = path.head.at;
        // The server is lowered at the first `turn;` of the text.
        if self.scope.side != Side::Session || self.budget.server_terms.is_none() {
            refuse!(at, "`{path}` is read in the workload's `session`, below a `turn;`");
        }
        let replies = interface.replies.iter().map(|name| name.text);
        if !replies.clone().any(|name| name == field) {
            let error = Error::at(at, format!("the reply does not carry `{field}`"));
            return Err(error
                .hint(format!("write `server (…) reply ({field}) {{ … }}`"))
                .suggest(field, replies));
        }
        match self.symbols.attributes.get(field) {
            Some(&read) if self.ledger.type_of(read).is_cost() => {
                refuse!(at, "`{field}` is a cost, which stays in the server")
            }
            Some(&read) => Ok(Some(Expr::Attribute(read).into())),
            None => refuse!(at, "the server never assigns `{field}`"),
        }
    }

    /// Refuses a read of an attribute that belongs to the other side.
    pub(super) fn check_readable(&self, path: &Path, read: usize) -> Result<()> {
        let Some(interface) = &self.ast.interface else { return Ok(()) };
        let (name, at) = (path.head.text, path.head.at);
        // An entry's own attribute may have the name of one of the workload's.
        let is_workloads =
            interface.workload_attributes.contains(name) && self.scope.local(name, path.field).is_none();
        let is_parameter = interface.parameters.iter().any(|parameter| parameter.text == name);
        match self.scope.side {
            _ if read == attribute::SERIAL || self.scope.in_claim => Ok(()),
            Side::Sizes | Side::Session if is_workloads => Ok(()),
            Side::Sizes | Side::Session if is_parameter => {
                refuse!(at, "`{name}` is bound by `send`, and only the server reads it"; "`set` it in `turn`, and send it as `{name}` alone")
            }
            Side::Sizes | Side::Session => {
                refuse!(at, "`{path}` is the server's, and the workload reads only its reply"; "list it in `server (…) reply (…)`, and read `reply.NAME`")
            }
            Side::Server | Side::Declaration if is_workloads && !is_parameter => {
                refuse!(at, "`{name}` is the workload's, and is not sent"; "name it in `server (…)` and in `send (…);`")
            }
            Side::Server | Side::Declaration => Ok(()),
        }
    }

    /// Refuses a use of a pool or stage that the other file declares. Gauges and claims read those of both.
    pub(super) fn check_same_file(&self, path: &Path, declared_at: Position) -> Result<()> {
        let is_workloads_statement = matches!(self.scope.side, Side::Sizes | Side::Session);
        match (is_workloads_statement, declared_at.in_workload) {
            _ if self.ast.interface.is_none() || self.scope.in_claim || self.scope.in_gauge => Ok(()),
            (true, false) if path.head.text != "tool" => {
                refuse!(
                    path.head.at,
                    "`{path}` is the deployment's, and the workload uses only its own pools and stages"
                )
            }
            (false, true) => {
                refuse!(path.head.at, "`{path}` is the workload's, and only the workload's statements use it")
            }
            _ => Ok(()),
        }
    }
}
