//! The dialect of serQ 0.1.6: a deployment and a workload in two files, read into one tree.
//!
//! The pair behaves like one 0.1.5 program with the workload's declarations at the end of `main`. What the
//! two sides hand each other is kept as an [`Interface`], which the lowering and the checks enforce.

use super::ast::{Ast, Interface, Item, Name, Part, Sent, Stmt, StmtKind, Target};
use super::cursor::Parser;
use super::item::File;
use super::lexer::{self, Kind, Token};
use super::walk;
use crate::error::{Error, Result, refuse};
use crate::options::Options;
use crate::program::{Position, attribute};

const WORKLOAD_ITEMS: [&str; 6] = ["use", "let", "def", "stage", "pool", "workload"];

pub(crate) fn parse_pair<'a>(
    deployment: &'a str,
    workload: &'a str,
    options: &'a Options,
) -> Result<Ast<'a>> {
    let deployment = lexer::tokens(deployment)?;
    let workload = lexer::tokens_from(workload, Position { line: 1, column: 1, in_workload: true })?;
    // A `use` in either file serves both.
    let imports = [&deployment, &workload].into_iter().flat_map(|tokens| tokens_after("use", tokens));
    let imports: Vec<_> = imports.filter_map(|path| path.trim_matches('"').strip_prefix("std/")).collect();
    let modules: Vec<_> = ["args", "kvt", "share"].into_iter().filter(|it| imports.contains(it)).collect();
    let parser = |tokens| {
        let mut parser = Parser::new(tokens, options);
        (parser.has_workload_file, parser.modules) = (true, modules.clone());
        parser
    };

    let mut file = File::new(parser(deployment));
    file.parser.macros.not_replaced = tokens_after("def", &workload).collect();
    let end = file.read_main()?;
    // Definitions are private to their file, so the workload gets a parser of its own.
    let stages = std::mem::take(&mut file.parser.stages);
    file.parser = parser(workload);
    file.parser.stages = stages;
    file.read_workload_file()?;
    let mut ast = file.finish(end)?;
    connect(&mut ast)?;
    Ok(ast)
}

fn tokens_after<'t, 'a>(word: &'t str, tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'a str> + 't {
    tokens.windows(2).filter(move |pair| pair[0].text == word).map(|pair| pair[1].text)
}

impl<'a> File<'a> {
    fn read_workload_file(&mut self) -> Result<()> {
        while self.parser.peek().kind != Kind::End {
            if self.parser.is("fn") {
                refuse!(self.parser.here(), "a workload file has no `fn main()`"; "write `workload {{ … }}` alone");
            }
            let word = self.parser.one_of(&WORKLOAD_ITEMS)?;
            self.item(word, true)?;
            if let Some(Item::Part(Part::Pool(pool))) = self.ast.items.last().filter(|_| word.text == "pool")
                && let Some(owner) = &pool.owner
            {
                refuse!(owner.head.at, "a workload's pool is on no device or engine"; "give it a `cap` of its own");
            }
        }
        match self.workload_at {
            Some(_) => Ok(()),
            None => Err(Error::at(self.parser.here(), "the workload file has no `workload { … }`")),
        }
    }

    /// `[( [hidden] NAME,… )] [reply ( NAME,… )]`, after the word `server`.
    pub(super) fn signature(&mut self) -> Result<()> {
        let (parser, mut interface) = (&mut self.parser, Interface::default());
        if parser.is("(") {
            interface.parameters = parser.tuple(|parser| {
                let is_hidden = parser.eat("hidden");
                parser.name().inspect(|name| interface.hidden.extend(is_hidden.then_some(*name)))
            })?;
        }
        if parser.eat("reply") {
            interface.replies = parser.tuple(Parser::name)?;
        }
        if let Some(name) = first_repeat(interface.parameters.iter().chain(&interface.replies).copied()) {
            refuse!(name.at, "the server's signature has `{name}` twice");
        }
        self.ast.interface = Some(interface);
        Ok(())
    }
}

impl<'a> Parser<'a> {
    /// `( NAME [: expr],… )`, after the word `send`.
    pub(super) fn send(&mut self) -> Result<Vec<Sent<'a>>> {
        self.tuple(|parser| {
            let name = parser.name()?;
            Ok(Sent { name, value: parser.eat(":").then(|| parser.expr()).transpose()? })
        })
    }
}

fn first_repeat<'a>(names: impl Iterator<Item = Name<'a>>) -> Option<Name<'a>> {
    let mut seen = rustc_hash::FxHashSet::default();
    names.into_iter().find(|name| !seen.insert(name.text))
}

/// Matches `send` with the server's parameters, and writes each `p: e` as `set p = e;` at the end of `turn`.
fn connect(ast: &mut Ast) -> Result<()> {
    let Ast { workload, interface: Some(interface), items, .. } = ast else { return Ok(()) };
    let blocks = [&workload.init, &workload.turn, &workload.session];
    let assigned = blocks.into_iter().flat_map(|block| walk::statements(block)).filter_map(Stmt::assigned);
    interface.workload_attributes = assigned.map(|(name, _)| name.text).collect();
    interface.workload_attributes.extend(&attribute::NAMES[attribute::TURN_NO..=attribute::MORE]);
    let is_workloads = |name: &Name| interface.workload_attributes.contains(name.text);

    if let Some(name) = first_repeat(workload.send.iter().map(|sent| sent.name)) {
        refuse!(name.at, "`send` names `{name}` twice");
    }
    let is_sent = |parameter: &&Name| workload.send.iter().any(|sent| sent.name.text == parameter.text);
    let parameters = || interface.parameters.iter().map(|name| name.text);
    for Sent { name, value } in &workload.send {
        if !parameters().any(|parameter| parameter == name.text) {
            let error = Error::at(name.at, format!("the server has no parameter `{name}`"));
            return Err(error.hint("add it to `server (…)`").suggest(name.text, parameters()));
        } else if value.is_none() && !is_workloads(name) {
            refuse!(name.at, "the workload never assigns `{name}`"; "give it a value: `send ({name}: …)`");
        } else if value.is_some() && (is_workloads(name) || attribute::NAMES.contains(&name.text)) {
            refuse!(name.at, "`{name}` is an attribute already, and cannot be bound"; "send it as `{name}` alone, or name the parameter otherwise");
        }
    }
    if let Some(name) = interface.parameters.iter().find(|parameter| !is_sent(parameter)) {
        refuse!(name.at, "the workload does not send `{name}`"; "name it in the workload's `send (…);`");
    } else if let Some(name) = interface.replies.iter().find(|name| is_workloads(name)) {
        refuse!(name.at, "`{name}` is the workload's attribute, and cannot be in the reply");
    }
    for item in items {
        if let Item::Let { name, .. } = item
            && parameters().any(|parameter| parameter == name.text)
        {
            refuse!(name.at, "`{name}` is also a parameter of the server"; "rename one of the two");
        }
    }

    workload.hidden.clone_from(&interface.hidden);
    // pyserq draws in the order of the server's signature, whatever the order of `send`.
    workload.send.sort_by_cached_key(|sent| parameters().position(|parameter| parameter == sent.name.text));
    for Sent { name, value } in std::mem::take(&mut workload.send) {
        let target = Target { name, field: None, declared: None };
        workload.turn.extend(value.map(|value| Stmt { at: name.at, kind: StmtKind::Set(target, value) }));
    }
    Ok(())
}
