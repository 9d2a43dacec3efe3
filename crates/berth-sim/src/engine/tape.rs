//! `forward` as straight-line arithmetic, for the usual case in which it reads only the batch.
//!
//! From one decode step to the next only `batch.kv_decode` changes, so the operations that do not
//! depend on it come first and are skipped while the rest of the batch stands. Equal subexpressions
//! are computed once. Nothing is re-associated: the result is the expression's, bit for bit.

use berth_lang::program::{BinaryOp, Expr, UnaryOp, Var};
use rustc_hash::FxHashMap;

use super::Batch;

/// The first cells hold these, in this order, and then `batch.kv_decode`.
const SHAPE: [Var; 5] =
    [Var::BatchTokens, Var::BatchPrefilled, Var::BatchDecoding, Var::BatchKvPrefill, Var::BatchAttention];
const KV_DECODE: u32 = SHAPE.len() as u32;

/// An operation on cells.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Constant(u64),
    Unary(UnaryOp, u32),
    Binary(BinaryOp, u32, u32),
    Select(u32, u32, u32),
}

pub(super) struct Tape {
    /// With the constants filled in.
    cells: Vec<f64>,
    /// Those that do not depend on `batch.kv_decode`, then those that do; each with the cell that it fills.
    operations: [Vec<(u32, Operation)>; 2],
    result: u32,
}

/// The cells of one engine's last evaluation.
#[derive(Default)]
pub(super) struct Memo(Vec<f64>);

struct Builder {
    tape: Tape,
    known: FxHashMap<Operation, u32>,
    depends_on_kv: Vec<bool>,
}

impl Builder {
    fn cell(&mut self, expr: &Expr) -> Option<u32> {
        let operation = match expr {
            Expr::Number(number) => Operation::Constant(number.to_bits()),
            Expr::Var(Var::BatchKvDecode) => return Some(KV_DECODE),
            Expr::Var(var) => return SHAPE.iter().position(|input| input == var).map(|cell| cell as u32),
            Expr::Unary(op, operand) => Operation::Unary(*op, self.cell(operand)?),
            Expr::Select(parts) => {
                Operation::Select(self.cell(&parts[0])?, self.cell(&parts[1])?, self.cell(&parts[2])?)
            }
            Expr::Chain(first, rest) => {
                return rest.iter().try_fold(self.cell(first)?, |left, (op, right)| {
                    let right = self.cell(right)?;
                    Some(self.add(Operation::Binary(*op, left, right)))
                });
            }
            _ => return None,
        };
        Some(self.add(operation))
    }

    fn add(&mut self, operation: Operation) -> u32 {
        *self.known.entry(operation).or_insert_with(|| {
            let (cell, on_kv) = (self.tape.cells.len() as u32, |cell: u32| self.depends_on_kv[cell as usize]);
            let (value, late) = match operation {
                Operation::Constant(bits) => (Some(f64::from_bits(bits)), false),
                Operation::Unary(_, a) => (None, on_kv(a)),
                Operation::Binary(_, a, b) => (None, on_kv(a) || on_kv(b)),
                Operation::Select(a, b, c) => (None, on_kv(a) || on_kv(b) || on_kv(c)),
            };
            if value.is_none() {
                self.tape.operations[usize::from(late)].push((cell, operation));
            }
            self.tape.cells.push(value.unwrap_or(f64::NAN));
            self.depends_on_kv.push(late);
            cell
        })
    }
}

#[inline(always)]
fn run(operations: &[(u32, Operation)], cells: &mut [f64]) {
    for &(cell, operation) in operations {
        let read = |cell: u32| cells[cell as usize];
        cells[cell as usize] = match operation {
            Operation::Binary(op, a, b) => op.apply(read(a), read(b)),
            Operation::Unary(op, a) => op.apply(read(a)),
            Operation::Select(test, a, b) => read(if read(test) != 0.0 { a } else { b }),
            Operation::Constant(bits) => f64::from_bits(bits),
        };
    }
}

impl Tape {
    /// `None` if the expression draws, or reads anything but the batch.
    pub(super) fn of(forward: &Expr) -> Option<Self> {
        let tape = Self { cells: vec![f64::NAN; SHAPE.len() + 1], operations: Default::default(), result: 0 };
        let depends_on_kv = (0..=KV_DECODE).map(|cell| cell == KV_DECODE).collect();
        let mut builder = Builder { tape, known: FxHashMap::default(), depends_on_kv };
        let result = builder.cell(forward)?;
        Some(Self { result, ..builder.tape })
    }

    pub(super) fn value(&self, batch: &Batch, memo: &mut Memo) -> f64 {
        if memo.0.is_empty() {
            memo.0.clone_from(&self.cells);
        }
        let shape = [batch.tokens, batch.prefilled, batch.decoding, batch.kv_prefill, batch.attention];
        if memo.0[..SHAPE.len()] != shape {
            memo.0[..SHAPE.len()].copy_from_slice(&shape);
            memo.0[KV_DECODE as usize] = f64::NAN;
            run(&self.operations[0], &mut memo.0);
        }
        self.value_at(batch.kv_decode, memo)
    }

    /// The value for the last batch with another `batch.kv_decode`.
    #[inline]
    pub(super) fn value_at(&self, kv_decode: f64, Memo(cells): &mut Memo) -> f64 {
        if cells[KV_DECODE as usize] != kv_decode {
            cells[KV_DECODE as usize] = kv_decode;
            run(&self.operations[1], cells);
        }
        cells[self.result as usize]
    }
}
