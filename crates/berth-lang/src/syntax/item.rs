//! The file, and the declarations of `main` other than devices, engines and queues.

use super::ast::{
    Arrive, Ast, Claim, Expr, ExprKind, Item, Name, Over, Part, Path, Pool, PoolOption, Stage, StageKind,
    Stmt, StmtKind, Workload,
};
use super::cursor::Parser;
use super::lexer::{self, Kind};
use super::walk;
use super::words::NEEDS_WORKLOAD_FILE;
use crate::error::{Error, Result, refuse};
use crate::limits::MAX_NAMES;
use crate::options::Options;
use crate::program::{Position, Publish, UnaryOp};

const ITEMS: [&str; 14] = [
    "use", "let", "def", "pool", "stage", "device", "engine", "queue", "kvt", "workload", "server", "gauge",
    "claim", "scaler",
];
const POOL_OPTIONS: [&str; 12] = [
    "cap",
    "block",
    "evict",
    "queue",
    "preempt",
    "reserve",
    "spill",
    "window",
    "state",
    "publish",
    "checkpoint",
    "offload",
];
/// The names of a run's own settings, which an input may not take.
const SETTINGS: [&str; 11] =
    ["horizon", "warmup", "seed", "arrivals", "trace", "json", "dump", "def", "instance", "format", "out"];

pub(crate) fn parse<'a>(source: &'a str, options: &'a Options) -> Result<Ast<'a>> {
    let mut file = File::new(Parser::new(lexer::tokens(source)?, options));
    let end = file.read_main()?;
    file.finish(end)
}

pub(super) struct File<'a> {
    pub parser: Parser<'a>,
    pub ast: Ast<'a>,
    /// The keys of `args.number`.
    inputs: Vec<&'a str>,
    pub workload_at: Option<Position>,
    server_at: Option<Position>,
}

impl<'a> File<'a> {
    pub fn new(parser: Parser<'a>) -> Self {
        Self { parser, ast: Ast::default(), inputs: Vec::new(), workload_at: None, server_at: None }
    }

    /// Reads a file with `fn main()`, and gives the place where that ends.
    pub fn read_main(&mut self) -> Result<Position> {
        while !self.parser.eat("fn") {
            if self.parser.peek().kind == Kind::End {
                return Err(Error::new("the program has no `fn main() { … }`"));
            } else if ITEMS[3..].contains(&self.parser.peek().text) {
                refuse!(self.parser.here(), "only `use`, `let` and `def` may stand outside `fn main() {{ … }}`";
                    "move this into `main`; or, if this is a workload file, give it beside its deployment with `--workload` or `workload=`");
            }
            let word = self.parser.one_of(&["use", "let", "def", "fn"])?;
            self.item(word, false)?;
        }
        self.parser.expect_all(&["main", "(", ")", "{"])?;
        while !self.parser.is("}") {
            let word = self.item_word()?;
            self.item(word, true)?;
        }
        let end = self.parser.advance().at;
        if self.parser.peek().kind != Kind::End {
            refuse!(self.parser.here(), "nothing may follow `main`"; "move it above, or look for a `}}` too many");
        }
        Ok(end)
    }

    pub fn finish(self, end: Position) -> Result<Ast<'a>> {
        self.check_sides(end)?;
        self.check_supplied()?;
        Ok(Ast { modules: self.parser.modules, ..self.ast })
    }

    fn item_word(&mut self) -> Result<Name<'a>> {
        let parser = &mut self.parser;
        let advice = match (parser.peek().text, parser.ahead(1).text) {
            _ if parser.peek().kind == Kind::End => {
                return Err(parser.unexpected("the `}` that closes `main`"));
            }
            ("run", "{") => "give `--horizon`, `--warmup` and `--seed` when you run the program",
            ("share", _) => "name the policy on each run: `run a, b (cost(a, b, w), share = share.maxmin);`",
            (_, "pull" | "push") if !ITEMS.contains(&parser.peek().text) => {
                "write `kvt.nixl_pull (SOURCE, READER, share = share.maxmin);`"
            }
            _ => return parser.one_of(&ITEMS),
        };
        refuse!(parser.here(), "this is a declaration of serQ 0.1.4"; "{advice}")
    }

    pub fn item(&mut self, word: Name<'a>, in_main: bool) -> Result<()> {
        let parser = &mut self.parser;
        if self.ast.items.len() + self.ast.definitions.len() == MAX_NAMES {
            refuse!(word.at, "a program has at most {MAX_NAMES} declarations"; "use an array or a family");
        }
        let item = match word.text {
            "use" => return parser.import(word),
            "def" => return parser.definition().map(|name| self.ast.definitions.push(name)),
            "workload" | "server" => return self.side(word),
            "let" => self.constant(in_main)?,
            "pool" => Item::Part(Part::Pool(parser.pool()?)),
            "stage" => Item::Part(Part::Stage(parser.stage()?)),
            "device" => Item::Part(Part::Device(parser.device()?)),
            "engine" => {
                let name = parser.name()?;
                parser.stages.push(name.text);
                Item::Part(Part::Engine(parser.engine(name)?))
            }
            "queue" => Item::Queue(parser.queue(word)?),
            "kvt" => Item::Relation(parser.relation(word)?),
            "scaler" => Item::Scaler(parser.scaler()?),
            "gauge" => {
                let (name, value) = parser.binding()?;
                parser.expect(";")?;
                Item::Gauge(name, value)
            }
            _ => Item::Claim(parser.claim()?),
        };
        self.ast.items.push(item);
        Ok(())
    }

    fn side(&mut self, word: Name) -> Result<()> {
        let seen = if word.text == "server" { &mut self.server_at } else { &mut self.workload_at };
        if seen.replace(word.at).is_some() {
            refuse!(word.at, "a program has one `{word}`");
        } else if word.text == "workload" && self.parser.has_workload_file && !word.at.in_workload {
            refuse!(word.at, "a workload file is given, so `main` may not have a `workload`"; "remove one of the two");
        } else if word.text == "workload" {
            self.ast.workload = self.parser.workload(word)?;
        } else if !self.parser.has_workload_file && (self.parser.is("(") || self.parser.is("reply")) {
            refuse!(self.parser.here(), "a server with a signature is serQ 0.1.6"; "{NEEDS_WORKLOAD_FILE}");
        } else {
            if self.parser.has_workload_file {
                self.signature()?;
            }
            self.ast.server = self.parser.block()?;
        }
        Ok(())
    }

    fn constant(&mut self, in_main: bool) -> Result<Item<'a>> {
        let parser = &mut self.parser;
        let name = parser.name()?;
        parser.expect("=")?;
        if !(parser.is("args") && parser.ahead(1).text == ".") {
            let value = parser.expr()?;
            parser.expect(";")?;
            return Ok(Item::Let { name, value, supplied: false });
        }
        let module = parser.name()?;
        parser.require_module(module)?;
        if !in_main {
            refuse!(module.at, "`args.number` stands inside `fn main()`");
        }
        parser.expect_all(&[".", "number", "("])?;
        let key = parser.string()?;
        if key.text.starts_with(char::is_numeric)
            || key.text.is_empty()
            || !key.text.chars().all(lexer::is_name_character)
        {
            refuse!(key.at, "an input's key is a name, of letters, digits and `_`");
        } else if SETTINGS.contains(&key.text) || parser.has_workload_file && key.text == "workload" {
            refuse!(key.at, "`{key}` is a setting of the run"; "give the input another key");
        } else if self.inputs.contains(&key.text) {
            refuse!(key.at, "the input `{key}` is declared twice");
        }
        self.inputs.push(key.text);
        parser.expect(",")?;
        let mut value = parser.expr()?;
        parser.expect_all(&[")", ";"])?;
        let supplied = parser.options.sets.get(key.text);
        if let Some(text) = supplied {
            parser.supplied(key, text, |given| {
                value = given;
                Ok(())
            })?;
        }
        Ok(Item::Let { name, value, supplied: supplied.is_some() })
    }

    fn check_sides(&self, end: Position) -> Result<()> {
        let has_turn = walk::statements(&self.ast.workload.session).any(|s| matches!(s.kind, StmtKind::Turn));
        match (self.workload_at, self.server_at) {
            (Some(_), None) => {
                refuse!(end, "the workload has no `server`"; "add `server {{ … }}`, a request's path")
            }
            (None, Some(at)) => {
                refuse!(at, "the server has no `workload`"; "add `workload {{ arrive poisson(1); }}`, or {NEEDS_WORKLOAD_FILE}")
            }
            (_, Some(at)) if !has_turn => {
                refuse!(at, "the server is never reached"; "the workload's `session` needs a `turn;`")
            }
            _ => Ok(()),
        }
    }

    fn check_supplied(&self) -> Result<()> {
        let Options { sets, defs, .. } = self.parser.options;
        let definitions: Vec<_> = self.ast.definitions.iter().map(|name| name.text).collect();
        let kinds = [
            (sets, &self.inputs, "input", "declare it in `main`: `let x = args.number(\"KEY\", DEFAULT);`"),
            (defs, &definitions, "definition", "only the body of a `def` can be replaced"),
        ];
        for (given, declared, kind, advice) in kinds {
            if let Some(key) = given.keys().find(|key| !declared.contains(&key.as_str())) {
                let hint = if declared.is_empty() {
                    advice.to_owned()
                } else {
                    format!("it has {}", declared.join(", "))
                };
                let message = format!("the program has no {kind} {}", berth_files::excerpt(key));
                return Err(Error::new(message).hint(hint).suggest(key, declared));
            }
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    fn import(&mut self, word: Name) -> Result<()> {
        match self.string()?.text.strip_prefix("std/") {
            Some(module @ ("args" | "kvt" | "share")) if !self.modules.contains(&module) => {
                self.modules.push(module)
            }
            Some("args" | "kvt" | "share") => {}
            _ => refuse!(word.at, "there is no such module";
                "the modules are \"std/args\", \"std/kvt\" and \"std/share\"; a program is one file"),
        }
        self.expect(";")
    }

    pub fn pool(&mut self) -> Result<Pool<'a>> {
        let (name, size) = (self.name()?, self.index()?);
        let owner = self.eat("on").then(|| self.path()).transpose()?;
        if owner.is_some() && size.is_some() {
            refuse!(name.at, "a pool on a device or an engine has its owner's size"; "remove the `[…]`");
        }
        let mut options = Vec::new();
        self.braced(|parser| {
            if parser.is("admit") {
                refuse!(parser.here(), "`admit via` is serQ 0.1.4";
                    "declare `{name} cap …;` in the engine, then `pool {name} on ENGINE {{ … }}`");
            } else if parser.is("cap") && owner.is_some() {
                refuse!(parser.here(), "this pool takes its cap from its owner"; "write `{name} cap …;` there");
            }
            options.push(parser.pool_option()?);
            parser.expect(";")
        })?;
        Ok(Pool { name, size, owner, options })
    }

    fn pool_option(&mut self) -> Result<PoolOption<'a>> {
        Ok(match self.one_of(&POOL_OPTIONS)?.text {
            "cap" => PoolOption::Cap(self.expr()?),
            "block" => PoolOption::Block(self.expr()?),
            "evict" => PoolOption::Evict(self.keys_or("lru")?),
            "queue" => PoolOption::Queue { keys: self.keys_or("fifo")?, every: self.clause("every")? },
            "preempt" => self.preemption()?,
            "reserve" => self.expect("held").map(|()| PoolOption::ReserveHeld)?,
            "spill" => {
                let pool = self.name()?;
                self.expect("via")?;
                let (stage, work) = (self.name()?, self.parenthesised()?);
                self.expect("when")?;
                PoolOption::Spill { pool, stage, work, when: self.parenthesised()? }
            }
            "window" => PoolOption::Window { tokens: self.parenthesised()?, share: self.clause("share")? },
            "publish" => PoolOption::Publish(match self.one_of(&["scheduled", "computed"])?.text {
                "scheduled" => Publish::Scheduled,
                _ => Publish::Computed,
            }),
            "checkpoint" => {
                self.expect("every")?;
                let (every, slots) = (self.parenthesised()?, self.clause("slots")?);
                let each = if slots.is_some() { self.clause("each")? } else { None };
                PoolOption::Checkpoint { every, slots, each }
            }
            "offload" => {
                let cap = self.parenthesised()?;
                self.expect("rate")?;
                PoolOption::Offload { cap, rate: self.parenthesised()? }
            }
            _ => PoolOption::State(self.parenthesised()?),
        })
    }

    /// `by ( expr,… )`, or the word that stands for no keys.
    fn keys_or(&mut self, default: &str) -> Result<Vec<Expr<'a>>> {
        if self.one_of(&[default, "by"])?.text == "by" { self.tuple(Self::expr) } else { Ok(Vec::new()) }
    }

    fn preemption(&mut self) -> Result<PoolOption<'a>> {
        let word = self.one_of(&["none", "lifo", "by", "leases"])?;
        let keys = match word.text {
            "none" => Vec::new(),
            "lifo" => {
                let admission = Path::from(Name { text: "admission", at: word.at }).into();
                vec![Expr { at: word.at, kind: ExprKind::Unary(UnaryOp::Neg, Box::new(admission)) }]
            }
            "by" => self.tuple(Self::expr)?,
            _ => {
                self.expect("by")?;
                let (keys, every, mut suspend_by) =
                    (self.tuple(Self::expr)?, self.clause("every")?, Vec::new());
                if every.is_some() && self.eat("suspend") {
                    self.expect("by")?;
                    suspend_by = self.tuple(Self::expr)?;
                } else if self.is("suspend") {
                    refuse!(self.here(), "`suspend` needs `every (dt)` before it"; "a lease resumes at a tick");
                }
                return Ok(PoolOption::PreemptLeases { keys, every, suspend_by });
            }
        };
        let requeue_tail =
            word.text == "by" && self.eat("requeue") && self.one_of(&["head", "tail"])?.text == "tail";
        Ok(PoolOption::Preempt { keys, requeue_tail })
    }

    fn stage(&mut self) -> Result<Box<Stage<'a>>> {
        let (name, size) = (self.name()?, self.index()?);
        self.expect(":")?;
        let kind = self.stage_kind()?;
        self.expect(";")?;
        self.stages.push(name.text);
        Ok(Box::new(Stage { name, size, kind, latency: None }))
    }

    pub fn stage_kind(&mut self) -> Result<StageKind<'a>> {
        if self.is("step") {
            refuse!(self.here(), "a `step` stage is serQ 0.1.4";
                "write `device D {{ … }}` and `engine E on D {{ tokens cap …; scheduler {{ … }} worker {{ … }} }}`");
        }
        Ok(match self.one_of(&["fifo", "ps", "delay"])?.text {
            "fifo" => StageKind::Fifo(self.is("(").then(|| self.parenthesised()).transpose()?),
            "ps" => StageKind::Ps(self.parenthesised()?),
            _ => StageKind::Delay,
        })
    }

    fn claim(&mut self) -> Result<Claim<'a>> {
        let (name, given) = (self.name()?, self.clause("given")?);
        self.expect(":")?;
        let word = self.one_of(&["every", "some", "at"])?;
        self.expect_all(if word.text == "at" { &["end"] } else { &["iteration", "of"] })?;
        let over = match word.text {
            "every" => Over::Every(self.path()?),
            "some" => Over::Some(self.path()?),
            _ => Over::End,
        };
        let test = self.parenthesised()?;
        self.expect(";")?;
        Ok(Claim { name, given, over, test })
    }

    fn workload(&mut self, word: Name) -> Result<Workload<'a>> {
        let (mut workload, mut session) = (Workload::default(), None);
        self.braced(|parser| {
            let (own, foreign) = if parser.has_workload_file { ("send", "hidden") } else { ("hidden", "send") };
            match parser.is(foreign) {
                true if foreign == "send" => refuse!(parser.here(), "`send` is serQ 0.1.6"; "keep the workload in a file of its own"),
                true => refuse!(parser.here(), "a workload file has no `hidden`"; "mark the server's parameter: `server (hidden NAME)`"),
                false => {}
            }
            let word = parser.one_of(&["arrive", "trace", own, "init", "turn", "session"])?;
            match word.text {
                "arrive" => workload.arrive = parser.arrive()?,
                "trace" => workload.trace = Some((parser.string()?.text, parser.eat("ordered"))),
                "hidden" => workload.hidden.extend(parser.list(Self::name)?),
                "send" if !workload.send.is_empty() => refuse!(word.at, "a workload has one `send`"),
                "send" => workload.send = parser.send()?,
                "init" => return parser.block().map(|block| workload.init = block),
                "turn" => return parser.block().map(|block| workload.turn = block),
                _ if session.is_some() => refuse!(word.at, "a workload has one `session`"),
                _ => return parser.block().map(|block| session = Some(block)),
            }
            parser.expect(";")
        })?;
        workload.session = session.unwrap_or_else(|| vec![Stmt { at: word.at, kind: StmtKind::Turn }]);
        Ok(workload)
    }

    fn arrive(&mut self) -> Result<Arrive<'a>> {
        Ok(match self.one_of(&["poisson", "renewal", "closed", "batch", "trace", "none"])?.text {
            "poisson" => Arrive::Poisson(self.parenthesised()?),
            "renewal" => Arrive::Renewal(self.parenthesised()?),
            "closed" => Arrive::Closed(self.parenthesised()?),
            "batch" => Arrive::Batch(self.parenthesised()?),
            "trace" => Arrive::Trace(self.clause("closed")?),
            _ => Arrive::None,
        })
    }
}
