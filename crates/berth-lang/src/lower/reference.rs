//! References to pools and stages.

use super::Lowering;
use super::expr::unknown;
use super::scope::dotted;
use super::types::Resource;
use crate::error::{Error, Result, refuse};
use crate::place::Place;
use crate::program::{Expr, Position, Ref};
use crate::syntax::ast::Path;

/// A declaration, and the member that the scope implies, if it does.
struct NamedResource {
    declaration: usize,
    implied: Option<Option<Expr>>,
}

impl<'a> Lowering<'a> {
    pub(super) fn pool(&mut self, path: &'a Path<'a>) -> Result<Ref> {
        let found = self.find_pool(path).ok_or_else(|| self.unknown_pool(path))?;
        self.check_same_file(path, self.symbols.pool_declarations[found.declaration].pool.name.at)?;
        let size = self.program.pools[found.declaration].size;
        self.member(path, found, size)
    }

    pub(super) fn stage(&mut self, path: &'a Path<'a>) -> Result<Ref> {
        let found = self.find_stage(path).ok_or_else(|| self.unknown_stage(path))?;
        self.check_same_file(path, self.symbols.stage_positions[found.declaration])?;
        let size = self.program.stages[found.declaration].size;
        self.member(path, found, size)
    }

    /// A pool that a statement takes from, fills or gives back. A queue's pools are for its own entries.
    pub(super) fn held_pool(&mut self, path: &'a Path<'a>) -> Result<Ref> {
        let pool = self.pool(path)?;
        if let Some(field) = path.field {
            refuse!(path.head.at, "`{field}` is a pool of queue `{}`, and only its entries hold it", path.head;
                "call an entry, in which the pool is plain `{field}`");
        }
        self.in_statement(pool, path)
    }

    pub(super) fn run_stage(&mut self, path: &'a Path<'a>) -> Result<Ref> {
        let stage = self.stage(path)?;
        self.in_statement(stage, path)
    }

    /// A whole array, for `cost(…)`. An index is checked and ignored.
    pub(super) fn resource(&mut self, path: &'a Path<'a>) -> Result<Resource> {
        let indexed = path.index.is_some();
        if let Some(NamedResource { declaration, .. }) = self.find_pool(path) {
            self.check_same_file(path, self.symbols.pool_declarations[declaration].pool.name.at)?;
            indexed.then(|| self.pool(path)).transpose()?;
            return Ok(Resource::Pool(declaration));
        }
        let known = || self.symbols.pools.keys().chain(self.symbols.stages.keys());
        let found = self.find_stage(path).ok_or_else(|| unknown(path, "pool or stage", known()))?;
        self.check_same_file(path, self.symbols.stage_positions[found.declaration])?;
        indexed.then(|| self.stage(path)).transpose()?;
        Ok(Resource::Stage(found.declaration))
    }

    pub(super) fn is_engine(&self, stage: &Ref) -> bool {
        self.symbols.engines.iter().any(|engine| engine.stage == stage.declaration)
    }

    pub(super) fn unknown_pool(&self, path: &Path) -> Error {
        match self.symbols.stages.contains_key(&path.to_string()) {
            true => Error::at(path.head.at, format!("`{path}` is a stage, and a pool is wanted here")),
            false => unknown(path, "pool", self.symbols.pools.keys()),
        }
    }

    pub(super) fn unknown_stage(&self, path: &Path) -> Error {
        match self.symbols.pools.contains_key(&path.to_string()) {
            true => Error::at(path.head.at, format!("`{path}` is a pool, and a stage is wanted here")),
            false => unknown(path, "stage", self.symbols.stages.keys()),
        }
    }

    /// A reference whose index is already lowered.
    pub(super) fn indexed(&mut self, declaration: usize, index: Option<Expr>, at: Position) -> Result<Ref> {
        if let Some(index) = &index {
            self.spend(at, index.extent())?;
        }
        Ok(Ref { declaration, index: index.map(Box::new) })
    }

    fn in_statement(&self, member: Ref, path: &Path) -> Result<Ref> {
        match member.index.as_ref().and_then(|index| Place::Statement.misplaced(index, &self.program)) {
            Some(found) => refuse!(path.head.at, "an index may not read `{}`", found.word; "{}", found.hint),
            None => Ok(member),
        }
    }

    fn find_pool(&self, path: &Path) -> Option<NamedResource> {
        if let Some(inside) = self.scope.inside.as_ref().filter(|_| path.field.is_none()) {
            let names_source =
                inside.entry.and_then(|entry| entry.source).is_some_and(|s| s.text == path.head.text);
            if let Some(source) = inside.source.as_ref().filter(|_| names_source) {
                return Some(NamedResource {
                    declaration: source.pool.declaration,
                    implied: Some(source.member()),
                });
            } else if let Some(&declaration) =
                self.symbols.pools.get(&dotted(Some(inside.queue), path.head.text, None))
            {
                return Some(NamedResource { declaration, implied: Some(inside.member.clone()) });
            }
        }
        self.symbols
            .pools
            .get(&path.to_string())
            .map(|&declaration| NamedResource { declaration, implied: None })
    }

    fn find_stage(&self, path: &Path) -> Option<NamedResource> {
        let own = self.scope.inside.as_ref().filter(|inside| {
            let is_indexed_in_engine = path.index.is_some() && inside.entry.is_none();
            path.field.is_none() && inside.queue.name.text == path.head.text && !is_indexed_in_engine
        });
        let declaration = *self.symbols.stages.get(&path.to_string())?;
        Some(NamedResource { declaration, implied: own.map(|inside| inside.member.clone()) })
    }

    fn member(&mut self, path: &'a Path<'a>, found: NamedResource, size: Option<usize>) -> Result<Ref> {
        let at = path.head.at;
        let member = match (found.implied, &path.index) {
            (Some(_), Some(_)) => refuse!(
                self.scope.called_at.unwrap_or(at),
                "`{path}` on line {} is the member's own, and takes no index",
                at.line
            ),
            (Some(implied), None) => self.indexed(found.declaration, implied, at)?,
            (None, Some(index)) => {
                Ref { declaration: found.declaration, index: Some(Box::new(self.plain(index)?)) }
            }
            (None, None) => Ref { declaration: found.declaration, index: None },
        };
        check_index(path, member.index.as_deref(), size)?;
        Ok(member)
    }
}

pub(super) fn check_index(path: &Path, index: Option<&Expr>, size: Option<usize>) -> Result<()> {
    let members = size.unwrap_or(1);
    match index {
        None if size.is_some() => {
            refuse!(path.head.at, "`{path}` has {members} member(s), and needs an index"; "write `{}[0]`", path.head)
        }
        Some(&Expr::Number(index)) if index.fract() != 0.0 || !(0.0..members as f64).contains(&index) => {
            refuse!(path.head.at, "`{path}` has no member {index}"; "its indices run from 0 to {}", members - 1)
        }
        _ => Ok(()),
    }
}
