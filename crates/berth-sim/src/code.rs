//! A program's statements as one flat list of instructions, so that a paused session is one index.

use berth_lang::program::{
    Engine, Expr, Hold, PoolFn, Position, Prefix, Program, Ref, Run, Share, StageKind, Stmt, StmtKind, Var,
    attribute,
};

use crate::state::cache::Key;

pub(crate) enum Op<'a> {
    Set(usize, &'a Expr),
    Observe(usize, &'a Expr),
    /// Starts a turn and calls the server.
    Turn,
    /// Ends the server's code.
    Answer,
    End,
    Jump(usize),
    JumpUnless(&'a Expr, usize),
    Choose {
        attribute: usize,
        count: &'a Expr,
        keys: &'a [Expr],
    },
    Run(&'a Run),
    Hold(HoldCode<'a>),
    EndHold,
    Grow(&'a Ref, &'a Expr),
    Shrink(&'a Ref, &'a Expr),
    Load(&'a Ref, &'a Expr),
    Release(&'a Ref),
    Drop(&'a Ref),
    /// The leg starts at the next instruction, and the session goes on at this one.
    Fork(usize),
    EndLeg,
    Join,
    /// Calls the engine's request code: its `taking` as a hold, then the steps.
    Request {
        engine: &'a Ref,
        input: &'a Expr,
        output: &'a Expr,
    },
    Step(RequestStep),
}

/// A request's life. Its connector's statements stand after `Admitted` and after `Finish`.
#[derive(Clone, Copy)]
pub(crate) enum RequestStep {
    /// Goes on at `prefill` if there is nothing to load.
    Admitted {
        prefill: usize,
    },
    Loaded,
    Prefill,
    Decode,
    Finish,
    Return,
}

pub(crate) struct Instruction<'a> {
    pub(crate) at: Position,
    pub(crate) op: Op<'a>,
}

pub(crate) struct HoldCode<'a> {
    pub(crate) spec: &'a Hold,
    pub(crate) is_request: bool,
    /// For each demand, whether its units and its `reserve` cannot change while it waits.
    pub(crate) fixed: Vec<[bool; 2]>,
    /// For each segment of a written chain, [`Key::source`].
    pub(crate) sources: Vec<u32>,
}

#[derive(Default)]
pub(crate) struct Code<'a> {
    /// A session starts at the first.
    pub(crate) instructions: Vec<Instruction<'a>>,
    pub(crate) server: usize,
    /// By stage, where an engine's request code starts.
    pub(crate) requests: Vec<usize>,
    /// By stage, the policy of the runs over several stages that name it.
    pub(crate) shared: Vec<Option<Share>>,
    pub(crate) shares_prefixes: bool,
    keys: Vec<&'a Expr>,
}

/// Whether an expression reads nothing that can change while its session waits.
pub(crate) fn is_fixed(expr: &Expr) -> bool {
    !expr.any(&mut |e| match e {
        Expr::Var(var) => !matches!(
            var,
            Var::RequestInput
                | Var::RequestOutput
                | Var::RequestKnown
                | Var::RequestClass
                | Var::RequestSessionHash
        ),
        Expr::Pool(function, _) => *function != PoolFn::BlockSize,
        Expr::Stage(..) | Expr::Price(..) | Expr::Draw(..) | Expr::Register { .. } => true,
        _ => false,
    })
}

/// Whether an expression draws, or reads a pool, a stage or a register.
pub(crate) fn reads_state(expr: &Expr) -> bool {
    expr.any(&mut |e| match e {
        Expr::Pool(function, _) => *function != PoolFn::BlockSize,
        _ => matches!(e, Expr::Stage(..) | Expr::Price(..) | Expr::Draw(..) | Expr::Register { .. }),
    })
}

impl<'a> Code<'a> {
    pub(crate) fn of(program: &'a Program) -> Self {
        let mut code = Self { shared: vec![None; program.stages.len()], ..Self::default() };
        code.block(&program.workload.session);
        code.push(Position::default(), Op::End);
        code.server = code.here();
        code.block(&program.server);
        code.push(Position::default(), Op::Answer);
        for stage in &program.stages {
            code.requests.push(code.here());
            if let StageKind::Engine(engine) = &stage.kind {
                code.request(engine);
            }
        }
        code
    }

    fn here(&self) -> usize {
        self.instructions.len()
    }

    fn push(&mut self, at: Position, op: Op<'a>) -> usize {
        self.instructions.push(Instruction { at, op });
        self.here() - 1
    }

    fn block(&mut self, statements: &'a [Stmt]) {
        for statement in statements {
            self.statement(statement);
        }
    }

    /// Writes an instruction that jumps over what `skipped` writes.
    fn jump_over(&mut self, at: Position, jump: impl Fn(usize) -> Op<'a>, skipped: impl FnOnce(&mut Self)) {
        let place = self.push(at, jump(0));
        skipped(self);
        self.instructions[place].op = jump(self.here());
    }

    fn statement(&mut self, &Stmt { at, ref kind }: &'a Stmt) {
        let op = match kind {
            StmtKind::Set(attribute, value) => Op::Set(*attribute, value),
            StmtKind::Observe(observation, value) => Op::Observe(*observation, value),
            StmtKind::Turn => Op::Turn,
            StmtKind::End => Op::End,
            StmtKind::If(test, then, otherwise) => {
                let mut leave = 0;
                let unless = |to| Op::JumpUnless(test, to);
                self.jump_over(at, unless, |code| {
                    code.block(then);
                    leave = code.push(at, Op::Jump(0));
                });
                self.block(otherwise);
                self.instructions[leave].op = Op::Jump(self.here());
                return;
            }
            StmtKind::While(test, body) => {
                let (top, unless) = (self.here(), |to| Op::JumpUnless(test, to));
                return self.jump_over(at, unless, |code| {
                    code.block(body);
                    code.push(at, Op::Jump(top));
                });
            }
            StmtKind::Choose { attribute, count, keys } => Op::Choose { attribute: *attribute, count, keys },
            StmtKind::Run(run) => {
                for stage in run.stages.iter().filter(|_| run.stages.len() > 1) {
                    self.shared[stage.declaration] = run.share;
                }
                Op::Run(run)
            }
            StmtKind::Hold { hold, body } => {
                self.hold(at, hold, false);
                self.block(body);
                Op::EndHold
            }
            StmtKind::Grow(pool, amount) => Op::Grow(pool, amount),
            StmtKind::Shrink(pool, amount) => Op::Shrink(pool, amount),
            StmtKind::Load(pool, amount) => Op::Load(pool, amount),
            StmtKind::Release(pool) => Op::Release(pool),
            StmtKind::Drop(pool) => Op::Drop(pool),
            StmtKind::Fork(body) => {
                return self.jump_over(at, Op::Fork, |code| {
                    code.block(body);
                    code.push(at, Op::EndLeg);
                });
            }
            StmtKind::Join => Op::Join,
            StmtKind::Request { engine, input, output } => Op::Request { engine, input, output },
        };
        self.push(at, op);
    }

    fn hold(&mut self, at: Position, spec: &'a Hold, is_request: bool) {
        self.shares_prefixes |= spec.prefix.is_some();
        let fixed =
            spec.demands.iter().map(|d| [is_fixed(&d.units), d.reserve.as_ref().is_some_and(is_fixed)]);
        let sources = match &spec.prefix {
            Some(Prefix::Chain(segments)) => segments.iter().map(|(key, _)| self.source(key)).collect(),
            _ => Vec::new(),
        };
        self.push(at, Op::Hold(HoldCode { spec, is_request, fixed: fixed.collect(), sources }));
    }

    fn source(&mut self, key: &'a Expr) -> u32 {
        if *key == Expr::Attribute(attribute::SERIAL) {
            return Key::SERIAL;
        }
        let known = self.keys.iter().position(|&known| known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        });
        Key::FIRST_EXPRESSION + known as u32
    }

    fn request(&mut self, engine: &'a Engine) {
        let at = engine.at;
        if let Some(taking) = &engine.taking {
            self.hold(at, taking, true);
        }
        let admitted = |prefill| Op::Step(RequestStep::Admitted { prefill });
        self.jump_over(at, admitted, |code| {
            code.block(engine.connector.as_ref().map_or(&[], |connector| &connector.load_steps));
            code.push(at, Op::Step(RequestStep::Loaded));
        });
        for step in [RequestStep::Prefill, RequestStep::Decode, RequestStep::Finish] {
            self.push(at, Op::Step(step));
        }
        if let Some(save) = engine.connector.as_ref().and_then(|connector| connector.save.as_ref()) {
            self.block(&save.steps);
        }
        self.push(at, Op::Step(RequestStep::Return));
    }
}
