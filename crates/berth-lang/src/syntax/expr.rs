//! Expressions and references.

use super::ast::{Expr, ExprKind, Name, Path};
use super::cursor::Parser;
use super::lexer::Kind;
use super::words::{self, COMPARISON, OPERATORS};
use crate::error::{Result, refuse};
use crate::program::{BinaryOp, Share, UnaryOp};

impl<'a> Parser<'a> {
    pub fn expr(&mut self) -> Result<Expr<'a>> {
        self.nested(|parser| {
            let test = parser.chain(0)?;
            if parser.eat("?") { parser.select(test) } else { Ok(test) }
        })
    }

    pub fn parenthesised(&mut self) -> Result<Expr<'a>> {
        self.expect("(")?;
        let inner = self.expr()?;
        self.expect(")")?;
        Ok(inner)
    }

    /// `[ '[' expr ']' ]`.
    pub fn index(&mut self) -> Result<Option<Expr<'a>>> {
        if !self.eat("[") {
            return Ok(None);
        }
        let index = self.expr()?;
        self.expect("]")?;
        Ok(Some(index))
    }

    pub fn path(&mut self) -> Result<Path<'a>> {
        let head = self.name()?;
        let index = self.index()?.map(Box::new);
        Ok(Path { head, index, field: self.field()? })
    }

    /// An expression, or a reference with an index.
    pub fn argument(&mut self) -> Result<Expr<'a>> {
        if self.peek().kind == Kind::Name && self.ahead(1).text == "[" {
            return self.nested(|parser| parser.path().map(Expr::from));
        }
        self.expr()
    }

    pub fn policy(&mut self) -> Result<Share> {
        if !self.is("share") {
            return Err(self.unexpected("`share.maxmin` or `share.bottleneck`"));
        }
        let module = self.name()?;
        self.require_module(module)?;
        self.expect(".")?;
        let policy = self.one_of(&["maxmin", "bottleneck"])?;
        Ok(if policy.text == "maxmin" { Share::MaxMin } else { Share::Bottleneck })
    }

    fn field(&mut self) -> Result<Option<&'a str>> {
        self.eat(".").then(|| Ok(self.name()?.text)).transpose()
    }

    fn select(&mut self, test: Expr<'a>) -> Result<Expr<'a>> {
        let then = self.expr()?;
        self.expect(":")?;
        Ok(Expr { at: test.at, kind: ExprKind::Select(Box::new([test, then, self.expr()?])) })
    }

    /// Operands joined by operators that bind more tightly than `floor`.
    fn chain(&mut self, floor: u8) -> Result<Expr<'a>> {
        let first = self.unary()?;
        let mut rest = Vec::new();
        let mut previous = u8::MAX;
        while let Some((op, level)) = words::meaning(&OPERATORS, self.peek().text) {
            // The second test leaves a chained comparison unread.
            if level <= floor || level == COMPARISON && previous <= COMPARISON {
                break;
            }
            self.advance();
            rest.push((op, self.nested(|parser| parser.chain(level))?));
            previous = level;
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Expr { at: first.at, kind: ExprKind::Chain(Box::new(first), rest) }
        })
    }

    fn unary(&mut self) -> Result<Expr<'a>> {
        let at = self.here();
        let kind = if self.is("-") || self.is("!") {
            let op = if self.advance().text == "-" { UnaryOp::Neg } else { UnaryOp::Not };
            ExprKind::Unary(op, Box::new(self.nested(Self::unary)?))
        } else if self.eat("~") {
            ExprKind::Draw(self.name()?.text, self.tuple(Self::expr)?)
        } else {
            let base = self.atom()?;
            if !self.eat("^") {
                return Ok(base);
            }
            ExprKind::Chain(Box::new(base), vec![(BinaryOp::Pow, self.nested(Self::unary)?)])
        };
        Ok(Expr { at, kind })
    }

    fn atom(&mut self) -> Result<Expr<'a>> {
        match self.peek().kind {
            Kind::Number => self.number(),
            Kind::Argument(argument) => self.written_in(argument),
            Kind::Name => self.named(),
            _ if self.is("(") => self.parenthesised(),
            _ => Err(self.unexpected("an expression")),
        }
    }

    fn number(&mut self) -> Result<Expr<'a>> {
        let token = self.advance();
        match token.text.replace('_', "").parse() {
            Ok(value) => Ok(Expr { at: token.at, kind: ExprKind::Number(value) }),
            Err(_) => refuse!(token.at, "this is not a number"),
        }
    }

    fn named(&mut self) -> Result<Expr<'a>> {
        let head = self.name()?;
        if self.peek().kind == Kind::Name && self.ahead(1).text == "in" {
            match head.text {
                "sum" => return self.aggregate(head, BinaryOp::Add),
                "min" => return self.aggregate(head, BinaryOp::Min),
                "max" => return self.aggregate(head, BinaryOp::Max),
                _ => {}
            }
        }
        if !self.is("(") {
            return Ok(Path { head, index: None, field: self.field()? }.into());
        }
        match self.macros.get(head)? {
            Some(definition) => self.expand_expression(head, &definition),
            None => Ok(Expr {
                at: head.at,
                kind: ExprKind::Call(head.text, self.tuple_or_empty(Self::argument)?),
            }),
        }
    }

    fn aggregate(&mut self, word: Name<'a>, op: BinaryOp) -> Result<Expr<'a>> {
        let variable = self.name()?;
        self.expect("in")?;
        let count =
            if self.peek().kind == Kind::Name { Path::from(self.name()?).into() } else { self.atom()? };
        Ok(Expr {
            at: word.at,
            kind: ExprKind::Aggregate(op, variable.text, Box::new([count, self.parenthesised()?])),
        })
    }
}
