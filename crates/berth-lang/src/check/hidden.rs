//! The server decides nothing by a `hidden` attribute, or by one computed from it, until a run reveals it.

use crate::error::{Result, refuse};
use crate::program::{Expr, Program, Stmt, StmtKind, Var};

/// For each attribute, the hidden attributes not yet revealed that it depends on, one bit each.
/// Beyond 64 they share bits, which can only let a program pass.
#[derive(Clone)]
struct Secrets(Vec<u64>);

struct Flow<'p> {
    program: &'p Program,
    secrets: Secrets,
    in_loop: bool,
}

pub(super) fn check(program: &Program, hidden: &[usize]) -> Result<()> {
    if hidden.is_empty() {
        return Ok(());
    }
    let mut secrets = Secrets(vec![0; program.attributes.len()]);
    let hide =
        |secrets: &mut Secrets| hidden.iter().zip(0..).for_each(|(of, bit)| secrets.0[*of] = 1 << (bit % 64));
    hide(&mut secrets);
    let workload = &program.workload;
    let before_turn = workload
        .session
        .iter()
        .take_while(|stmt| matches!(stmt.blocks(), [[], []]) && stmt.kind != StmtKind::Turn);
    for stmt in workload.init.iter().chain(before_turn).chain(&workload.turn) {
        if let StmtKind::Set(attribute, value) = &stmt.kind
            && !hidden.contains(attribute)
        {
            secrets.0[*attribute] = secrets.of(value);
        }
    }
    Flow { program, secrets, in_loop: false }.block(&program.server)
}

impl Secrets {
    fn of(&self, expr: &Expr) -> u64 {
        let mut bits = 0;
        expr.find_attribute(|read| {
            bits |= self.0[read];
            false
        });
        bits
    }

    fn reveal(&mut self, work: &Expr) {
        let revealed = self.of(work);
        self.0.iter_mut().for_each(|bits| *bits &= !revealed);
    }

    fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(bits, other)| *bits |= other);
    }
}

impl Flow<'_> {
    fn block(&mut self, block: &[Stmt]) -> Result<()> {
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<()> {
        self.decisions(stmt)?;
        match &stmt.kind {
            StmtKind::Set(attribute, value) => self.secrets.0[*attribute] = self.secrets.of(value),
            StmtKind::Choose { attribute, .. } => self.secrets.0[*attribute] = 0,
            StmtKind::Run(run) => {
                [&run.work].into_iter().chain(&run.latency).for_each(|it| self.secrets.reveal(it))
            }
            StmtKind::Request { output, .. } => self.secrets.reveal(output),
            StmtKind::Hold { body, .. } => self.block(body)?,
            StmtKind::If(_, then, otherwise) => {
                let after_then = self.aside(then)?;
                self.block(otherwise)?;
                self.secrets.join(&after_then);
            }
            StmtKind::Fork(body) => drop(self.aside(body)?),
            StmtKind::While(_, body) => {
                // The outermost loop is followed twice, so that a pass sees what the one before left.
                let is_outermost = !std::mem::replace(&mut self.in_loop, true);
                for _ in 0..=usize::from(is_outermost) {
                    let after = self.aside(body)?;
                    self.secrets.join(&after);
                    self.decisions(stmt)?;
                }
                self.in_loop = !is_outermost;
            }
            _ => {}
        }
        Ok(())
    }

    /// What holds after a block, without going on from there.
    fn aside(&mut self, block: &[Stmt]) -> Result<Secrets> {
        let before = self.secrets.clone();
        self.block(block)?;
        Ok(std::mem::replace(&mut self.secrets, before))
    }

    fn decisions(&self, stmt: &Stmt) -> Result<()> {
        let decisive: Vec<&Expr> = match &stmt.kind {
            StmtKind::Set(..) | StmtKind::Observe(..) | StmtKind::Drop(_) => Vec::new(),
            StmtKind::Run(_) => stmt.indices().collect(),
            StmtKind::Hold { hold, .. } => {
                let lease = hold.lease.iter().map(|(_, time)| time);
                stmt.indices().chain(hold.header()).chain(hold.chain()).chain(lease).collect()
            }
            StmtKind::Request { engine, input, output } => {
                let admission: Vec<_> = self.program.admission(engine).collect();
                let sees_output = admission.iter().any(|read| read.reads(Var::RequestOutput));
                stmt.indices().chain([input]).chain(sees_output.then_some(output)).chain(admission).collect()
            }
            _ => stmt.operands().collect(),
        };
        match decisive.iter().find_map(|read| read.find_attribute(|read| self.secrets.0[read] != 0)) {
            Some(read) => refuse!(stmt.at,
                "`{}` is hidden, or computed from what is, and decides something here", self.program.attributes[read];
                "it is revealed once a run or a request whose work reads it has ended, on every path"),
            None => Ok(()),
        }
    }
}
