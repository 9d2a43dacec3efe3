//! Statements.

use super::ast::{
    Block, Call, Clauses, Declared, Delivery, Demand, Expr, ExprKind, Hold, Name, Path, Prefix, Resize, Run,
    Stmt, StmtKind, Target,
};
use super::cursor::Parser;
use super::lexer::Kind;
use super::words::NEEDS_WORKLOAD_FILE;
use crate::error::{Error, Result, refuse};
use crate::program::Phase;

const STATEMENTS: [&str; 22] = [
    "set", "observe", "Size", "Cost", "turn", "end", "if", "while", "loop", "choose", "run", "hold", "grow",
    "load", "release", "drop", "shrink", "fork", "join", "tool", "transfer", "mark",
];

impl<'a> Parser<'a> {
    pub fn block(&mut self) -> Result<Block<'a>> {
        let mut block = Vec::new();
        self.nested(|parser| parser.braced(|parser| parser.statement(&mut block)))?;
        Ok(block)
    }

    /// `NAME = expr`.
    pub fn binding(&mut self) -> Result<(Name<'a>, Expr<'a>)> {
        let name = self.name()?;
        self.expect("=")?;
        Ok((name, self.expr()?))
    }

    pub fn demand(&mut self) -> Result<Demand<'a>> {
        Ok(Demand { pool: self.path()?, units: self.parenthesised()?, reserve: self.clause("reserve")? })
    }

    pub fn prefix(&mut self) -> Result<Option<Prefix<'a>>> {
        if !self.eat("prefix") {
            return Ok(None);
        } else if self.eat("trace") {
            return Ok(Some(Prefix::Trace));
        }
        let chain = self.tuple(|parser| {
            let key = parser.expr()?;
            parser.expect(":")?;
            Ok((key, parser.expr()?))
        })?;
        Ok(Some(Prefix::Chain(chain)))
    }

    /// The statements that hold blocks are read apart from the rest, to keep the frames that recur small.
    fn statement(&mut self, block: &mut Block<'a>) -> Result<()> {
        if self.peek().kind != Kind::Name {
            return Err(self.unexpected("a statement"));
        }
        let word = self.name()?;
        let kind = match word.text {
            _ if self.at_entry_call() => self.entry_call(word),
            "if" => self.conditional(),
            "while" | "loop" | "fork" => self.repetition(word),
            "hold" => self.hold(),
            "Cost" if self.ahead(2).text == "{" => return self.cost_record(word, block),
            _ => match self.macros.definition(word.text) {
                Some(definition) => {
                    return self.expand_statements(word, &definition).map(|body| block.extend(body));
                }
                None => self.simple_statement(word),
            },
        };
        kind.map(|kind| block.push(Stmt { at: word.at, kind }))
    }

    fn simple_statement(&mut self, word: Name<'a>) -> Result<StmtKind<'a>> {
        let mut assignment = |declared| {
            let (name, value) = self.binding()?;
            Ok(StmtKind::Set(Target { name, field: None, declared }, value))
        };
        let kind = match word.text {
            "set" => assignment(None),
            "Size" => assignment(Some(Declared::Size)),
            "Cost" => assignment(Some(Declared::Cost)),
            "observe" => self.binding().map(|(name, value)| StmtKind::Observe(name, value)),
            "mark" => self.name().map(StmtKind::Mark),
            "turn" => Ok(StmtKind::Turn),
            "end" => Ok(StmtKind::End),
            "join" => Ok(StmtKind::Join),
            "choose" => self.choice(),
            "run" => self.run(),
            "tool" => self.tool(word),
            "transfer" => self.transfer(word),
            "grow" => self.resize(Resize::Grow),
            "shrink" => self.resize(Resize::Shrink),
            "load" => self.resize(Resize::Load),
            "release" => self.path().map(StmtKind::Release),
            "drop" => self.path().map(StmtKind::Drop),
            _ => self.request(word),
        }?;
        self.expect(";")?;
        Ok(kind)
    }

    fn conditional(&mut self) -> Result<StmtKind<'a>> {
        let (test, then) = (self.parenthesised()?, self.block()?);
        let mut otherwise = Vec::new();
        if self.eat("else") {
            if self.is("if") {
                self.nested(|parser| parser.statement(&mut otherwise))?;
            } else {
                otherwise = self.block()?;
            }
        }
        Ok(StmtKind::If(test, then, otherwise))
    }

    fn repetition(&mut self, word: Name) -> Result<StmtKind<'a>> {
        let test = (word.text == "while").then(|| self.parenthesised()).transpose()?;
        let body = self.block()?;
        Ok(if word.text == "fork" { StmtKind::Fork(body) } else { StmtKind::While(test, body) })
    }

    fn hold(&mut self) -> Result<StmtKind<'a>> {
        let mut hold = self.hold_header()?;
        hold.body = self.block()?;
        self.hold_ending(&mut hold)?;
        Ok(StmtKind::Hold(hold))
    }

    fn hold_header(&mut self) -> Result<Box<Hold<'a>>> {
        let (at, demands) = (self.here(), self.list(Self::demand)?);
        let clauses =
            Clauses { at, demands, prefix: self.prefix()?, reuse: self.clause("reuse")?, cache: None };
        let mut bindings = Vec::new();
        if self.eat("at") {
            self.expect("admission")?;
            bindings = self.tuple(Self::binding)?;
        }
        if !self.is("{") {
            return Err(self.unexpected("`{`").hint(
                "the order is `hold POOL (…) reserve (…) prefix (…) reuse (…) at admission (…) { … } cache (…) lease …`",
            ));
        }
        Ok(Box::new(Hold { clauses, bindings, body: Vec::new(), lease: None }))
    }

    fn hold_ending(&mut self, hold: &mut Hold<'a>) -> Result<()> {
        if self.ahead(1).text == "(" {
            hold.clauses.cache = self.clause("cache")?;
        }
        if self.ahead(1).kind == Kind::Name && self.eat("lease") {
            hold.lease = Some((self.path()?, self.parenthesised()?));
        }
        self.eat(";");
        Ok(())
    }

    /// `Cost c = { mem: 2, … };` is an assignment of `cost(mem, 2)` to `c.mem`, and so on.
    fn cost_record(&mut self, word: Name, block: &mut Block<'a>) -> Result<()> {
        let name = self.name()?;
        self.expect_all(&["=", "{"])?;
        let mut fields = Vec::new();
        self.list(|parser| {
            let field = parser.name()?;
            if fields.contains(&field.text) {
                refuse!(field.at, "`{name}` names `{field}` twice");
            }
            fields.push(field.text);
            parser.expect(":")?;
            let kind = ExprKind::Call("cost", vec![Path::from(field).into(), parser.expr()?]);
            let target = Target { name, field: Some(field.text), declared: Some(Declared::Cost) };
            block.push(Stmt { at: word.at, kind: StmtKind::Set(target, Expr { at: field.at, kind }) });
            Ok(())
        })?;
        self.expect_all(&["}", ";"])
    }

    fn choice(&mut self) -> Result<StmtKind<'a>> {
        let name = self.name()?;
        self.expect("in")?;
        let count = self.expr()?;
        self.expect("by")?;
        Ok(StmtKind::Choose(name, count, self.tuple(Self::expr)?))
    }

    fn resize(&mut self, how: Resize) -> Result<StmtKind<'a>> {
        Ok(StmtKind::Resize(how, self.path()?, self.parenthesised()?))
    }

    fn run(&mut self) -> Result<StmtKind<'a>> {
        let stages = if self.is("(") { Vec::new() } else { self.list(Self::path)? };
        let phase = phase_named(self.peek().text).inspect(|_| self.skip(1));
        let mut run = self.work_with_options(stages)?;
        (run.phase, run.growing) = (phase, self.eat("growing").then(|| self.path()).transpose()?);
        Ok(StmtKind::Run(run))
    }

    /// `( expr [, share = policy] [, latency = expr] )`, with the last two in any order.
    fn work_with_options(&mut self, stages: Vec<Path<'a>>) -> Result<Box<Run<'a>>> {
        self.expect("(")?;
        let mut run = plain_run(stages, self.expr()?);
        while self.eat(",") {
            if self.is("latency") && !self.has_workload_file {
                refuse!(self.here(), "`latency` on a run is serQ 0.1.6"; "run the wait on a `delay` stage first, or {NEEDS_WORKLOAD_FILE}");
            }
            let word = self.one_of(&["share", "latency"])?;
            self.expect("=")?;
            let is_repeated = match word.text {
                "share" => run.share.replace(self.policy()?).is_some(),
                _ => run.latency.replace(self.expr()?).is_some(),
            };
            if is_repeated {
                refuse!(word.at, "`{word}` is given twice");
            }
        }
        self.expect(")")?;
        Ok(run)
    }

    fn tool(&mut self, word: Name<'a>) -> Result<StmtKind<'a>> {
        self.shorthand(word, &["tool"]).map(StmtKind::Tool)
    }

    fn transfer(&mut self, word: Name<'a>) -> Result<StmtKind<'a>> {
        let run = self.shorthand(word, &["link", "transfer"])?;
        if !self.eat("from") {
            refuse!(word.at, "`transfer` needs a source and a destination"; "write `transfer (W) from P to Q (n);`");
        }
        let from = self.path()?;
        self.expect("to")?;
        Ok(StmtKind::Transfer(
            run,
            Box::new(Delivery { from, to: self.path()?, amount: self.parenthesised()? }),
        ))
    }

    /// The stages and the work of `tool` or `transfer`, which by default runs on a stage of one of these names.
    fn shorthand(&mut self, word: Name<'a>, usual: &[&'a str]) -> Result<Box<Run<'a>>> {
        let stages = if self.ahead(1).kind == Kind::Name && self.eat("on") {
            self.list(Self::path)?
        } else {
            let index = self.index()?.map(Box::new);
            let mut declared = usual.iter().filter(|name| self.stages.contains(name));
            match (declared.next(), declared.next()) {
                (Some(text), None) => vec![Path { head: Name { text, at: word.at }, index, field: None }],
                (None, _) if index.is_none() => Vec::new(),
                (None, _) => return Err(no_stage_plays(word.text, word.at)),
                _ => {
                    refuse!(word.at, "both `link` and `transfer` are stages"; "write `transfer on STAGE (…)`")
                }
            }
        };
        let mut has_options = false;
        if self.eat("(") {
            has_options = self.ahead(self.balanced(&[","]).len()).text == ",";
            self.unread(&[super::lexer::Token { kind: Kind::Symbol, text: "(", at: word.at }]);
        }
        if has_options { self.work_with_options(stages) } else { Ok(plain_run(stages, self.expr()?)) }
    }

    fn at_entry_call(&mut self) -> bool {
        if !self.is("[") {
            return self.is(".");
        }
        let bracket = self.advance();
        let follows = self.ahead(self.balanced(&[]).len() + 1);
        self.unread(&[bracket]);
        follows.text == "."
    }

    fn entry_call(&mut self, head: Name<'a>) -> Result<StmtKind<'a>> {
        let queue = Path { head, index: self.index()?.map(Box::new), field: None };
        self.expect(".")?;
        let (verb, arguments) = (self.name()?.text, self.tuple_or_empty(Self::expr)?);
        let from = self.eat("from").then(|| self.path()).transpose()?;
        let to = self.eat("to").then(|| Ok((self.path()?, self.parenthesised()?))).transpose()?;
        self.expect(";")?;
        Ok(StmtKind::Call(Box::new(Call { queue, verb, arguments, from, to })))
    }

    fn request(&mut self, word: Name<'a>) -> Result<StmtKind<'a>> {
        if let Some(advice) = other_dialect(word.text).filter(|_| !self.stages.contains(&word.text)) {
            refuse!(word.at, "`{word}` is not a statement of serQ 0.1.5 or 0.1.6"; "{advice}");
        } else if !self.eat("(") {
            let hint = match self.peek().text {
                "=" => format!("an assignment is `set {word} = …;`"),
                "[" => format!("a member of a family is called through an entry: `{word}[i].decode (…);`"),
                _ => format!("a statement begins with one of: {}", STATEMENTS.join(", ")),
            };
            let error = Error::at(word.at, format!("unknown statement `{word}`")).hint(hint);
            return Err(if self.is("=") { error } else { error.suggest(word.text, STATEMENTS) });
        } else if !self.stages.contains(&word.text) && self.ahead(self.balanced(&[","]).len()).text != "," {
            let error =
                Error::at(word.at, format!("`{word}` is no statement, definition or engine declared above"));
            return Err(error.suggest(word.text, STATEMENTS));
        }
        let input = self.expr()?;
        self.expect(",")?;
        let output = self.expr()?;
        self.expect(")")?;
        Ok(StmtKind::Request(word, Box::new([input, output])))
    }
}

fn plain_run<'a>(stages: Vec<Path<'a>>, work: Expr<'a>) -> Box<Run<'a>> {
    Box::new(Run { stages, phase: None, work, share: None, growing: None, latency: None })
}

fn phase_named(word: &str) -> Option<Phase> {
    match word {
        "prefill" => Some(Phase::Prefill),
        "decode" => Some(Phase::Decode),
        _ => None,
    }
}

pub(crate) fn no_stage_plays(word: &str, at: crate::program::Position) -> Error {
    let usual = if word == "tool" { "`tool`" } else { "`link` or `transfer`" };
    Error::at(at, format!("no stage is declared above for `{word}`"))
        .hint(format!("declare a stage named {usual}, or write `{word} on STAGE (…)`"))
}

fn other_dialect(word: &str) -> Option<&'static str> {
    Some(match word {
        "branch" => "write `if (test) { … } else { … }`, and `if (~bernoulli(p))` for `branch with (p)`",
        "request" => "write `turn;`, which runs the `turn` block and then the server",
        "send" => "write `turn;`: the server reads the attributes that the workload has set",
        "prefill" | "decode" => {
            "make a request, `ENGINE (input, output);`, or in a queue's entry `run Q prefill (…);`"
        }
        "let" => "declare a constant in `main`, or assign an attribute with `set`",
        _ => return None,
    })
}
