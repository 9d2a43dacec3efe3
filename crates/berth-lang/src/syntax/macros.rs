//! Definitions and a device's functions: macros over tokens.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ast::{Block, Expr, ExprKind, Name, StmtKind};
use super::cursor::{Parser, too_deep};
use super::lexer::{self, Kind, Token};
use super::{walk, words};
use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::program::{Position, attribute};

pub(super) struct Macro<'a> {
    parameters: FxHashMap<&'a str, usize>,
    body: Vec<Token<'a>>,
}

pub(super) type Functions<'a> = FxHashMap<&'a str, Rc<Macro<'a>>>;

#[derive(Default)]
pub(super) struct Macros<'a> {
    definitions: Functions<'a>,
    /// What the bodies so far call, and the definition that does.
    called: FxHashMap<&'a str, &'a str>,
    /// The functions of each device so far, a queue's own shadowing the others.
    pub devices: FxHashMap<&'a str, Rc<Functions<'a>>>,
    /// Those of the engine's device, while its `forward` is read.
    pub in_forward: Option<Rc<Functions<'a>>>,
    device_function_names: FxHashSet<&'a str>,
    /// The workload file's definitions, while the deployment is read. The caller's bodies are for those.
    pub not_replaced: FxHashSet<&'a str>,
    /// What [`Kind::Argument`] stands for.
    arguments: Vec<Expr<'a>>,
    written: usize,
}

impl Macro<'_> {
    fn is_statements(&self) -> bool {
        self.body.is_empty() || self.body.iter().any(|token| matches!(token.text, ";" | "{"))
    }
}

impl<'a> Macros<'a> {
    pub fn get(&self, name: Name) -> Result<Option<Rc<Macro<'a>>>> {
        let of_device = self.in_forward.as_ref().and_then(|functions| functions.get(name.text));
        let found = of_device.or_else(|| self.definitions.get(name.text));
        if found.is_none() && self.device_function_names.contains(name.text) {
            refuse!(name.at, "`{name}` is a device's function"; "only the `forward` of the engine on it calls it");
        }
        Ok(found.cloned())
    }

    pub fn definition(&self, name: &str) -> Option<Rc<Macro<'a>>> {
        self.definitions.get(name).cloned()
    }

    fn charge(&mut self, tokens: usize, at: Position) -> Result<()> {
        self.written += tokens;
        if self.written > MAX_EXPANSION {
            refuse!(at, "definitions write out more than {MAX_EXPANSION} tokens";
                "an argument is copied wherever the body reads it: compute it into an attribute first");
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    /// What follows `def`.
    pub fn definition(&mut self) -> Result<Name<'a>> {
        let name = self.name()?;
        let is_word_of_a_pair = self.has_workload_file && matches!(name.text, "send" | "reply");
        if words::is_keyword(name.text) || attribute::NAMES.contains(&name.text) || is_word_of_a_pair {
            refuse!(name.at, "`{name}` is a word of the language"; "name the definition otherwise");
        } else if self.macros.definitions.contains_key(name.text) {
            refuse!(name.at, "`{name}` is defined twice");
        } else if let Some(user) = self.macros.called.get(name.text) {
            refuse!(name.at, "`{user}` uses `{name}`, which is defined after it"; "move `{name}` above `{user}`");
        }
        let parameters = self.parameters()?;
        self.expect("{")?;
        let mut definition = Macro { parameters, body: self.balanced(&[]) };
        self.skip(definition.body.len());
        self.expect("}")?;
        if let Some(text) =
            self.options.defs.get(name.text).filter(|_| !self.macros.not_replaced.contains(name.text))
        {
            if definition.is_statements() {
                refuse!(
                    name.at,
                    "`{name}` is made of statements, and only an expression's body can be replaced"
                );
            }
            definition.body = self.supplied(name, text, |_| Ok(()))?;
        }
        for pair in definition.body.windows(2) {
            let (first, second) = (pair[0].text, pair[1].text);
            if first == name.text && second == "(" {
                refuse!(name.at, "`{name}` uses itself"; "a definition is written out in place, so it cannot recur");
            } else if second == "(" && !definition.parameters.contains_key(first) {
                self.macros.called.insert(first, name.text);
            }
            let assigned = if matches!(second, "=" | "in") {
                first
            } else if first == "mark" {
                second
            } else {
                ""
            };
            if definition.parameters.contains_key(assigned) {
                refuse!(name.at, "`{name}` assigns its parameter `{assigned}`"; "a parameter is only read");
            }
        }
        self.macros.definitions.insert(name.text, Rc::new(definition));
        Ok(name)
    }

    /// `( NAME,… ) = expr`, after the function's name.
    pub fn device_function(&mut self, name: Name<'a>) -> Result<Rc<Macro<'a>>> {
        let is_taken = words::is_keyword(name.text) && !words::is_reserved(name.text);
        if is_taken || self.macros.definitions.contains_key(name.text) {
            refuse!(name.at, "`{name}` is already a word of the language or a definition");
        }
        let parameters = self.parameters()?;
        self.expect("=")?;
        let body = self.balanced(&[";"]);
        self.skip(body.len());
        self.macros.device_function_names.insert(name.text);

        Ok(Rc::new(Macro { parameters, body }))
    }

    /// The tokens of an expression that the caller supplies for `name`, all placed there.
    pub fn supplied(
        &mut self,
        name: Name<'a>,
        text: &'a str,
        mut take: impl FnMut(Expr<'a>) -> Result<()>,
    ) -> Result<Vec<Token<'a>>> {
        let blame = |error: Error| {
            let text = berth_files::excerpt(text);
            Error::at(name.at, format!("the value {text} given for `{name}` is not an expression"))
                .hint(error.message())
        };
        let mut tokens = lexer::tokens(text).map_err(blame)?;
        tokens.iter_mut().for_each(|token| token.at = name.at);
        let mut parser = Parser::new(tokens.clone(), self.options);
        take(parser.expr().map_err(blame)?)?;
        if parser.peek().kind != Kind::End {
            return Err(blame(parser.unexpected("nothing more")));
        }
        tokens.pop();
        Ok(tokens)
    }

    pub fn expand_expression(&mut self, name: Name<'a>, definition: &Macro<'a>) -> Result<Expr<'a>> {
        if definition.is_statements() {
            refuse!(name.at, "`{name}` is made of statements, and has no value");
        }
        self.expand(name, definition, ["(", ")"])?;
        self.parenthesised()
    }

    pub fn expand_statements(&mut self, name: Name<'a>, definition: &Macro<'a>) -> Result<Block<'a>> {
        if !definition.is_statements() {
            refuse!(name.at, "`{name}` is an expression, not a statement");
        }
        let arguments = self.expand(name, definition, ["{", "}"])?;
        let body = self.block()?;
        self.expect(";")?;
        let assigned = assigned_names(&body);
        self.macros.charge(walk::statements(&body).count(), name.at)?;
        let changes = |kind: &ExprKind| match kind {
            ExprKind::Path(path) => {
                path.field.is_none() && (path.head.text == "now" || assigned.contains(path.head.text))
            }
            ExprKind::Call(function, _) => words::reads_state(function),
            _ => false,
        };
        if let Some(read) = arguments.iter().find_map(|argument| argument.find(&changes)) {
            let what = match &read.kind {
                ExprKind::Call(function, _) => format!("{function}(…)"),
                _ => read.as_path().map(ToString::to_string).unwrap_or_default(),
            };
            refuse!(name.at, "an argument reads `{what}`, which changes while `{name}` runs";
                "an argument is read where the body uses it: `set` it into an attribute of its own first");
        }
        Ok(body)
    }

    pub fn written_in(&mut self, argument: u32) -> Result<Expr<'a>> {
        let at = self.advance().at;
        let (terms, depth) = self.macros.arguments[argument as usize].extent();
        self.macros.charge(terms, at)?;
        if self.depth + depth > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(self.macros.arguments[argument as usize].clone())
    }

    fn parameters(&mut self) -> Result<FxHashMap<&'a str, usize>> {
        let mut parameters = FxHashMap::default();
        for (place, name) in self.tuple_or_empty(Self::name)?.into_iter().enumerate() {
            if words::is_keyword(name.text) {
                refuse!(name.at, "`{name}` is a word of the language"; "name the parameter otherwise");
            } else if parameters.insert(name.text, place).is_some() {
                refuse!(name.at, "`{name}` is a parameter twice");
            }
        }
        Ok(parameters)
    }

    /// Reads the arguments, and makes the body, in brackets, the next tokens.
    fn expand(
        &mut self,
        name: Name<'a>,
        definition: &Macro<'a>,
        brackets: [&'a str; 2],
    ) -> Result<Vec<Expr<'a>>> {
        let mut spellings = Vec::new();
        let arguments = self.tuple_or_empty(|parser| {
            let tokens = parser.balanced(&[","]);
            let argument = parser.argument()?;
            // A reference goes in as written, so that the body may index it or name a part of it.
            spellings.push(if argument.as_path().is_some() && tokens[0].kind == Kind::Name {
                tokens
            } else {
                parser.macros.charge(argument.extent().0, argument.at)?;
                let kind = Kind::Argument(parser.macros.arguments.len() as u32);
                parser.macros.arguments.push(argument.clone());
                vec![Token { kind, text: "", at: argument.at }]
            });
            Ok(argument)
        })?;
        if arguments.len() != definition.parameters.len() {
            refuse!(
                name.at,
                "`{name}` takes {} argument(s), not {}",
                definition.parameters.len(),
                arguments.len()
            );
        }
        let bracket = |text| Token { kind: Kind::Symbol, text, at: name.at };
        let mut tokens = vec![bracket(brackets[0])];
        let mut reads = vec![0; arguments.len()];
        for token in &definition.body {
            let mut spelling = std::slice::from_ref(token);
            if let Some(&place) = definition.parameters.get(token.text) {
                reads[place] += 1;
                if reads[place] == 2 && arguments[place].draws() {
                    refuse!(name.at, "the argument for `{}` draws, and `{name}` reads it more than once", token.text;
                        "draw into an attribute first");
                }
                spelling = &spellings[place];
            }
            self.macros.charge(spelling.len(), name.at)?;
            tokens.extend(spelling);
        }
        tokens.push(bracket(brackets[1]));
        self.macros.charge(2, name.at)?;
        self.unread(&tokens);
        Ok(arguments)
    }
}

fn assigned_names<'a>(body: &Block<'a>) -> FxHashSet<&'a str> {
    let mut names = FxHashSet::default();
    for stmt in walk::statements(body) {
        names.extend(stmt.assigned().map(|(name, _)| name.text));
        names.extend(stmt.bindings().iter().map(|(name, _)| name.text));
        match stmt.kind {
            StmtKind::Hold(_) => names.extend(["cached", "computed"]),
            StmtKind::Turn => names.extend(&attribute::NAMES[attribute::TURN_NO..=attribute::MORE]),
            _ => {}
        }
    }
    names
}
