//! The parser's state, and its moves over tokens.

use super::ast::{Expr, Name};
use super::lexer::{Kind, Token};
use super::macros::Macros;
use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_DEPTH, MAX_NAMES};
use crate::options::Options;
use crate::program::Position;

pub(super) struct Parser<'a> {
    /// Reversed, so that a definition's body is written in by pushing it. The end is never popped.
    unread: Vec<Token<'a>>,
    pub depth: usize,
    pub options: &'a Options,
    pub macros: Macros<'a>,
    /// The modules imported so far, without `std/`.
    pub modules: Vec<&'a str>,
    /// The stages, engines and queues declared so far.
    pub stages: Vec<&'a str>,
    /// The text is one of a pair, so it is read as serQ 0.1.6.
    pub has_workload_file: bool,
}

impl<'a> Parser<'a> {
    pub fn new(mut tokens: Vec<Token<'a>>, options: &'a Options) -> Self {
        tokens.reverse();
        Self {
            unread: tokens,
            depth: 0,
            options,
            macros: Macros::default(),
            modules: vec![],
            stages: vec![],
            has_workload_file: false,
        }
    }

    pub fn ahead(&self, distance: usize) -> Token<'a> {
        self.unread[self.unread.len().saturating_sub(distance + 1)]
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn here(&self) -> Position {
        self.peek().at
    }

    pub fn is(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        if token.kind != Kind::End {
            self.unread.pop();
        }
        token
    }

    /// Makes these the next tokens.
    pub fn unread(&mut self, tokens: &[Token<'a>]) {
        self.unread.extend(tokens.iter().rev());
    }

    /// The tokens up to the first of `stops` that is outside all brackets, or to a bracket that none of them
    /// opened. They stay unread.
    pub fn balanced(&self, stops: &[&str]) -> Vec<Token<'a>> {
        let mut open = 0_usize;
        let inside = |token: &&Token| match token.text {
            "(" | "[" | "{" => {
                open += 1;
                true
            }
            ")" | "]" | "}" => open.checked_sub(1).map(|outer| open = outer).is_some(),
            text => token.kind != Kind::End && (open > 0 || !stops.contains(&text)),
        };
        self.unread.iter().rev().take_while(inside).copied().collect()
    }

    pub fn skip(&mut self, count: usize) {
        self.unread.truncate(self.unread.len().saturating_sub(count).max(1));
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            return Ok(());
        }
        let error = self.unexpected(&format!("`{text}`"));
        Err(match (text, self.peek().text) {
            (_, "<" | "<=" | ">" | ">=" | "==" | "!=") => {
                error.hint("comparisons do not chain: join them with `&&`")
            }
            (")", "=") => error.hint("equality is `==`"),
            (";", _) => error.hint("every statement and option ends with `;`"),
            _ => error,
        })
    }

    pub fn expect_all(&mut self, texts: &[&str]) -> Result<()> {
        texts.iter().try_for_each(|text| self.expect(text))
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the text".to_owned(),
            Kind::Argument(_) => "an expression".to_owned(),
            _ => berth_files::excerpt(token.text),
        };
        Error::at(token.at, format!("expected {wanted}, found {found}"))
    }

    /// Takes the next token, which must be one of these words.
    pub fn one_of(&mut self, words: &[&str]) -> Result<Name<'a>> {
        if words.contains(&self.peek().text) {
            return self.name();
        }
        let listed = words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ");
        let wanted = if words.len() > 1 { format!("one of {listed}") } else { listed };
        Err(self.unexpected(&wanted).suggest(self.peek().text, words))
    }

    pub fn name(&mut self) -> Result<Name<'a>> {
        match self.peek() {
            Token { kind: Kind::Name, text, at } => {
                self.advance();
                Ok(Name { text, at })
            }
            _ => Err(self.unexpected("a name")),
        }
    }

    /// A string, without its quotes.
    pub fn string(&mut self) -> Result<Name<'a>> {
        match self.peek() {
            Token { kind: Kind::String, text, at } => {
                self.advance();
                Ok(Name { text: &text[1..text.len() - 1], at })
            }
            _ => Err(self.unexpected("a string in double quotes")),
        }
    }

    /// One or more, separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            if items.len() == MAX_NAMES {
                refuse!(self.here(), "a list has at most {MAX_NAMES} entries");
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `( item,… )`.
    pub fn tuple<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// `( [item,…] )`.
    pub fn tuple_or_empty<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is("(") && self.ahead(1).text == ")" {
            self.skip(2);
            return Ok(Vec::new());
        }
        self.tuple(item)
    }

    /// `{ item* }`.
    pub fn braced(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let opened = self.here();
        self.expect("{")?;
        while !self.eat("}") {
            if self.peek().kind == Kind::End {
                return Err(self
                    .unexpected("`}`")
                    .hint(format!("the `{{` on line {} is never closed", opened.line)));
            }
            item(self)?;
        }
        Ok(())
    }

    /// `[word ( expr )]`.
    pub fn clause(&mut self, word: &str) -> Result<Option<Expr<'a>>> {
        self.eat(word).then(|| self.parenthesised()).transpose()
    }

    /// Parses one level further in.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep(self.here()));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    pub fn require_module(&self, module: Name) -> Result<()> {
        if !self.modules.contains(&module.text) {
            refuse!(module.at, "`{module}` is not imported"; "write `use \"std/{module}\";` above");
        }
        Ok(())
    }
}

pub(crate) fn too_deep(at: Position) -> Error {
    Error::at(at, format!("blocks and expressions nest more than {MAX_DEPTH} deep here"))
        .hint("compute a part into a constant or an attribute first")
}
