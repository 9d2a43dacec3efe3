//! Devices and engines.

use std::rc::Rc;

use super::ast::{
    Admit, Capacities, Clauses, Connector, Device, Engine, Expr, ExprKind, Name, Path, Scheduler, Step,
    Worker,
};
use super::cursor::Parser;
use super::macros::Functions;
use crate::error::{Error, Result, refuse};
use crate::limits::MAX_NAMES;

const ENGINE_ITEMS: [&str; 6] = ["tokens", "scheduler", "worker", "connector", "granule", "state"];

impl<'a> Parser<'a> {
    pub fn device(&mut self) -> Result<Device<'a>> {
        let (name, size) = (self.name()?, self.index()?);
        let (mut capacities, mut functions) = (Capacities::new(), Functions::default());
        self.braced(|parser| {
            let part = parser.name()?;
            if functions.contains_key(part.text)
                || capacities.iter().any(|(other, _)| other.text == part.text)
            {
                refuse!(part.at, "`{name}` has `{part}` twice");
            } else if parser.is("(") {
                let function = parser.device_function(part)?;
                functions.insert(part.text, function);
            } else {
                parser.capacity(part, &mut capacities)?;
            }
            parser.expect(";")
        })?;
        self.macros.devices.insert(name.text, Rc::new(functions));
        Ok(Device { name, size, capacities })
    }

    /// What follows the engine's name.
    pub fn engine(&mut self, name: Name<'a>) -> Result<Box<Engine<'a>>> {
        if self.is("[") {
            refuse!(name.at, "several engines of one kind are a queue family";
                "write `queue {name}[N] : decode {{ device D {{ … }} engine on D {{ … }} … }}`");
        }
        self.expect("on")?;
        let device = self.name()?;
        let Some(functions) = self.macros.devices.get(device.text).cloned() else {
            let error = Error::at(device.at, format!("no device `{device}` is declared above"));
            return Err(error.suggest(device.text, self.macros.devices.keys()));
        };
        let (mut capacities, mut registers, mut granule) = (Capacities::new(), Vec::new(), None);
        let (mut tokens_cap, mut scheduler, mut worker, mut connector) = (None, None, None, None);
        self.braced(|parser| {
            if !parser.is("tokens") && parser.ahead(1).text == "cap" && parser.ahead(2).text != "=" {
                let part = parser.name()?;
                parser.capacity(part, &mut capacities)?;
                return parser.expect(";");
            }
            let word = parser.one_of(&ENGINE_ITEMS)?;
            match word.text {
                "scheduler" => return once(&mut scheduler, word, parser.scheduler()?),
                "worker" => return once(&mut worker, word, parser.worker(&functions)?),
                "connector" => return once(&mut connector, word, parser.connector()?),
                "tokens" => {
                    parser.expect("cap")?;
                    once(&mut tokens_cap, word, parser.expr()?)?;
                }
                "granule" => granule = Some(parser.expr()?),
                _ => registers.push(parser.binding()?),
            }
            parser.expect(";")
        })?;
        let missing = |what: &str, form: &str| {
            Error::at(name.at, format!("engine `{name}` has no `{what}`")).hint(format!("add `{form}`"))
        };
        let tokens_cap = tokens_cap.ok_or_else(|| missing("tokens cap", "tokens cap 8192;"))?;
        let scheduler =
            scheduler.ok_or_else(|| missing("scheduler", "scheduler { advance running; admit waiting; }"))?;
        let worker =
            worker.ok_or_else(|| missing("worker", "worker { forward (TIME_OF_ONE_ITERATION); }"))?;
        Ok(Box::new(Engine {
            name,
            device,
            capacities,
            tokens_cap,
            granule,
            registers,
            scheduler,
            worker,
            connector,
        }))
    }

    fn capacity(&mut self, name: Name<'a>, capacities: &mut Capacities<'a>) -> Result<()> {
        if capacities.iter().any(|(other, _)| other.text == name.text) {
            refuse!(name.at, "the capacity `{name}` is declared twice");
        } else if capacities.len() == MAX_NAMES {
            refuse!(name.at, "a device or an engine has at most {MAX_NAMES} capacities");
        }
        self.expect("cap")?;
        capacities.push((name, self.expr()?));
        Ok(())
    }

    /// `{ (word ( expr ) ;)* }`, with each of the words at most once.
    fn settings<const N: usize>(&mut self, words: [&str; N]) -> Result<[Option<Expr<'a>>; N]> {
        let mut values = [const { None }; N];
        self.braced(|parser| {
            let word = parser.one_of(&words)?;
            let place = words.iter().position(|known| *known == word.text).unwrap_or_default();
            once(&mut values[place], word, parser.parenthesised()?)?;
            parser.expect(";")
        })?;
        Ok(values)
    }

    fn worker(&mut self, functions: &Rc<Functions<'a>>) -> Result<Worker<'a>> {
        let at = self.here();
        self.macros.in_forward = Some(Rc::clone(functions));
        let [forward, emits, depth, lookahead] = self.settings(["forward", "emits", "depth", "lookahead"])?;
        self.macros.in_forward = None;
        let Some(forward) = forward else {
            refuse!(at, "the worker has no `forward`"; "add `forward (TIME_OF_ONE_ITERATION);`");
        };
        Ok(Worker { forward, emits, depth, lookahead })
    }

    fn connector(&mut self) -> Result<Connector<'a>> {
        let queue = self.name()?;
        let [per_token, load, save] = self.settings(["per_token", "load", "save"])?;
        Ok(Connector { queue, per_token, load, save })
    }

    fn scheduler(&mut self) -> Result<Scheduler<'a>> {
        let mut scheduler = Scheduler { at: self.here(), lets: Vec::new(), steps: Vec::new() };
        self.braced(|parser| {
            if scheduler.steps.is_empty() && parser.eat("let") {
                scheduler.lets.push(parser.binding()?);
                return parser.expect(";");
            }
            parser.step().map(|step| scheduler.steps.push(step))
        })?;
        Ok(scheduler)
    }

    fn steps(&mut self) -> Result<Vec<Step<'a>>> {
        let mut steps = Vec::new();
        self.braced(|parser| parser.step().map(|step| steps.push(step)))?;
        Ok(steps)
    }

    fn step(&mut self) -> Result<Step<'a>> {
        if !self.eat("if") {
            return self.simple_step();
        }
        self.nested(|parser| {
            let (test, then) = (parser.parenthesised()?, parser.steps()?);
            let otherwise = match parser.eat("else") {
                true if parser.is("if") => vec![parser.step()?],
                true => parser.steps()?,
                false => Vec::new(),
            };
            Ok(Step::If(test, then, otherwise))
        })
    }

    fn simple_step(&mut self) -> Result<Step<'a>> {
        if self.is("let") {
            refuse!(self.here(), "a schedule's `let`s stand before its statements");
        }
        let step = match self.one_of(&["advance", "admit", "exclusive", "set", "if"])?.text {
            "advance" => {
                self.expect("running")?;
                Step::Advance { only: self.clause("only")?, by: self.order()?, chunk: self.chunk()? }
            }
            "admit" => {
                self.expect("waiting")?;
                let (only, test, chunk) = (self.clause("only")?, self.clause("while")?, self.chunk()?);
                Step::Admit(Box::new(Admit {
                    only,
                    test,
                    chunk,
                    taking_at: self.here(),
                    taking: self.taking()?,
                }))
            }
            "exclusive" => {
                self.expect("prefill")?;
                Step::ExclusivePrefill { chunk: self.chunk()? }
            }
            _ => self.binding().map(|(name, value)| Step::Set(name, value))?,
        };
        if matches!(self.peek().text, "only" | "while" | "each" | "reuse" | "prefix" | "by") {
            return Err(self.unexpected("`;`").hint(
                "the order is `only`, `by` or `while`, `each at most`, `taking`, `reuse`, `prefix`, `cache`",
            ));
        }
        self.expect(";")?;
        Ok(step)
    }

    fn order(&mut self) -> Result<Vec<Expr<'a>>> {
        let at = self.here();
        if self.eat("by") {
            return self.tuple(Self::expr);
        } else if !self.eat("decode") {
            self.eat("admission");
            return Ok(Vec::new());
        }
        self.expect("first")?;
        let number = |value| Expr { at, kind: ExprKind::Number(value) };
        let decoding = Path::from(Name { text: "decoding", at }).into();
        Ok(vec![Expr { at, kind: ExprKind::Select(Box::new([decoding, number(0.0), number(1.0)])) }])
    }

    fn chunk(&mut self) -> Result<Option<Expr<'a>>> {
        if !self.eat("each") {
            return Ok(None);
        }
        self.expect_all(&["at", "most"])?;
        self.parenthesised().map(Some)
    }

    fn taking(&mut self) -> Result<Option<Clauses<'a>>> {
        let at = self.here();
        if !self.eat("taking") {
            return Ok(None);
        }
        let (demands, reuse) = (self.list(Self::demand)?, self.clause("reuse")?);
        Ok(Some(Clauses { at, demands, reuse, prefix: self.prefix()?, cache: self.clause("cache")? }))
    }
}

fn once<T>(slot: &mut Option<T>, word: Name, value: T) -> Result<()> {
    if slot.replace(value).is_some() {
        refuse!(word.at, "`{word}` is given twice");
    }
    Ok(())
}
