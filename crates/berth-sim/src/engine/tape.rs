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
const KV_DECODE: u8 = SHAPE.len() as u8;

/// A byte names any cell, so reading one needs no bounds check.
type Cells = [f64; 256];

/// An operation on cells. Sums, products and maxima, which are nearly all, are told apart at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Add(u8, u8),
    Mul(u8, u8),
    Max(u8, u8),
    Unary(UnaryOp, u8),
    Binary(BinaryOp, u8, u8),
    Select(u8, u8, u8),
}

pub(super) struct Tape {
    /// With the constants filled in.
    cells: Cells,
    /// Those that do not depend on `batch.kv_decode`, then those that do; each with the cell that it fills.
    operations: [Vec<(u8, Operation)>; 2],
    result: u8,
}

/// The cells of one engine's last evaluation.
#[derive(Default)]
pub(super) struct Memo(Option<Box<Cells>>);

struct Builder {
    tape: Tape,
    known: FxHashMap<Operation, u8>,
    depends_on_kv: Vec<bool>,
}

impl Builder {
    fn cell(&mut self, expr: &Expr) -> Option<u8> {
        let operation = match expr {
            Expr::Number(number) => return self.constant(*number),
            Expr::Var(Var::BatchKvDecode) => return Some(KV_DECODE),
            Expr::Var(var) => return SHAPE.iter().position(|input| input == var).map(|cell| cell as u8),
            Expr::Unary(op, operand) => Operation::Unary(*op, self.cell(operand)?),
            Expr::Select(parts) => {
                Operation::Select(self.cell(&parts[0])?, self.cell(&parts[1])?, self.cell(&parts[2])?)
            }
            Expr::Chain(first, rest) => {
                return rest.iter().try_fold(self.cell(first)?, |left, (op, right)| {
                    match (op, self.cell(right)?) {
                        (BinaryOp::Add, right) => self.add(Operation::Add(left, right)),
                        (BinaryOp::Mul, right) => self.add(Operation::Mul(left, right)),
                        (BinaryOp::Max, right) => self.add(Operation::Max(left, right)),
                        (_, right) => self.add(Operation::Binary(*op, left, right)),
                    }
                });
            }
            _ => return None,
        };
        self.add(operation)
    }

    fn new_cell(&mut self, value: f64, depends_on_kv: bool) -> Option<u8> {
        let cell = u8::try_from(self.depends_on_kv.len()).ok()?;
        self.tape.cells[usize::from(cell)] = value;
        self.depends_on_kv.push(depends_on_kv);
        Some(cell)
    }

    fn constant(&mut self, value: f64) -> Option<u8> {
        let known =
            self.tape.cells.iter().position(|cell| !cell.is_nan() && cell.to_bits() == value.to_bits());
        known.map(|cell| cell as u8).or_else(|| self.new_cell(value, false))
    }

    fn add(&mut self, operation: Operation) -> Option<u8> {
        if let Some(&cell) = self.known.get(&operation) {
            return Some(cell);
        }
        let operands = match operation {
            Operation::Unary(_, a) => [a; 3],
            Operation::Add(a, b)
            | Operation::Mul(a, b)
            | Operation::Max(a, b)
            | Operation::Binary(_, a, b) => [a, b, b],
            Operation::Select(a, b, c) => [a, b, c],
        };
        let late = operands.iter().any(|&operand| self.depends_on_kv[usize::from(operand)]);
        let cell = self.new_cell(f64::NAN, late)?;
        self.tape.operations[usize::from(late)].push((cell, operation));
        self.known.insert(operation, cell);
        Some(cell)
    }
}

#[inline(always)]
fn run(operations: &[(u8, Operation)], cells: &mut Cells) {
    for &(cell, operation) in operations {
        let read = |cell: u8| cells[usize::from(cell)];
        cells[usize::from(cell)] = match operation {
            Operation::Add(a, b) => read(a) + read(b),
            Operation::Mul(a, b) => read(a) * read(b),
            Operation::Max(a, b) => read(a).max(read(b)),
            Operation::Binary(op, a, b) => op.apply(read(a), read(b)),
            Operation::Unary(op, a) => op.apply(read(a)),
            Operation::Select(test, a, b) => read(if read(test) != 0.0 { a } else { b }),
        };
    }
}

impl Tape {
    /// `None` if the expression draws, reads anything but the batch, or needs more cells than there are.
    pub(super) fn of(forward: &Expr) -> Option<Self> {
        let tape = Self { cells: [f64::NAN; _], operations: Default::default(), result: 0 };
        let depends_on_kv = (0..=KV_DECODE).map(|cell| cell == KV_DECODE).collect();
        let mut builder = Builder { tape, known: FxHashMap::default(), depends_on_kv };
        let result = builder.cell(forward)?;
        Some(Self { result, ..builder.tape })
    }

    #[inline(always)]
    pub(super) fn value(&self, batch: &Batch, Memo(cells): &mut Memo) -> f64 {
        let cells = cells.get_or_insert_with(|| Box::new(self.cells));
        let shape = [batch.tokens, batch.prefilled, batch.decoding, batch.kv_prefill, batch.attention];
        let reshaped = cells[..SHAPE.len()] != shape;
        if reshaped {
            cells[..SHAPE.len()].copy_from_slice(&shape);
            run(&self.operations[0], cells);
        }
        if reshaped || cells[usize::from(KV_DECODE)] != batch.kv_decode {
            cells[usize::from(KV_DECODE)] = batch.kv_decode;
            run(&self.operations[1], cells);
        }
        cells[usize::from(self.result)]
    }
}
