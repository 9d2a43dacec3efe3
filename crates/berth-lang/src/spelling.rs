//! Compiled expressions as text, for people to read.

use crate::program::{BinaryOp, Expr, Program, Ref, UnaryOp};
use crate::syntax::words::{self, spelling};

const SELECT: u8 = 0;
const UNARY: u8 = 6;
const ATOM: u8 = 8;

/// Text, and how tightly its outermost operator binds.
struct Spelt(String, u8);

impl Spelt {
    fn at_least(self, level: u8) -> String {
        if self.1 < level { format!("({})", self.0) } else { self.0 }
    }
}

impl Program {
    /// An expression of this program as serQ text, with its constants folded and rounded to seven digits, and
    /// without `cost(…)`.
    pub fn spell(&self, expr: &Expr) -> String {
        self.spelt(expr).0
    }

    pub fn spell_pool(&self, pool: &Ref) -> String {
        self.member(&self.pools[pool.declaration].name, pool)
    }

    pub fn spell_stage(&self, stage: &Ref) -> String {
        self.member(&self.stages[stage.declaration].name, stage)
    }

    /// The index follows the name of the queue, where there is one.
    fn member(&self, name: &str, of: &Ref) -> String {
        let (head, field) = name.split_at(name.find('.').unwrap_or(name.len()));
        of.index
            .as_ref()
            .map_or_else(|| name.to_owned(), |index| format!("{head}[{}]{field}", self.spell(index)))
    }

    fn spelt(&self, expr: &Expr) -> Spelt {
        let all = |arguments: &[Expr]| arguments.iter().map(|e| self.spell(e)).collect::<Vec<_>>().join(", ");
        let call = |name: Option<&str>, arguments: &str| format!("{}({arguments})", name.unwrap_or_default());
        let atom = match expr {
            Expr::Number(value) => {
                let value: f64 = format!("{value:.6e}").parse().unwrap_or(*value);
                let text = [value.to_string(), format!("{value:e}")]
                    .into_iter()
                    .min_by_key(|text| text.len() + 3 * usize::from(text.contains('e')));
                return Spelt(text.unwrap_or_default(), if value.is_sign_negative() { UNARY } else { ATOM });
            }
            Expr::Unary(op @ (UnaryOp::Neg | UnaryOp::Not), operand) => {
                let sign = if *op == UnaryOp::Neg { '-' } else { '!' };
                return Spelt(format!("{sign}{}", self.spelt(operand).at_least(UNARY)), UNARY);
            }
            Expr::Draw(distribution, arguments) => {
                return Spelt(
                    format!("~{}", call(spelling(&words::DISTRIBUTIONS, *distribution), &all(arguments))),
                    UNARY,
                );
            }
            Expr::Chain(first, rest) => {
                return rest
                    .iter()
                    .fold(self.spelt(first), |left, (op, right)| joined(left, *op, self.spelt(right)));
            }
            Expr::Select(parts) => {
                let test = self.spelt(&parts[0]).at_least(SELECT + 1);
                return Spelt(
                    format!("{test} ? {} : {}", self.spell(&parts[1]), self.spell(&parts[2])),
                    SELECT,
                );
            }
            Expr::Attribute(read) => self.attributes[*read].replace(" at admission", "").replace(' ', "."),
            Expr::Var(read) => (spelling(&words::VARIABLES, *read)
                .or(spelling(&words::CLAIM_VARIABLES, *read)))
            .unwrap_or_default()
            .to_owned(),
            Expr::Member => "self".to_owned(),
            Expr::Register { stage, register } => self.stages[*stage]
                .as_engine()
                .map(|engine| engine.registers[*register].name.clone())
                .unwrap_or_default(),
            Expr::Unary(op, operand) => call(spelling(&words::UNARY_FUNCTIONS, *op), &self.spell(operand)),
            Expr::Pool(read, of) => call(spelling(&words::POOL_FUNCTIONS, *read), &self.spell_pool(of)),
            Expr::Stage(read, of) => call(spelling(&words::STAGE_FUNCTIONS, *read), &self.spell_stage(of)),
            Expr::Price(of, arguments) => format!("price({}, {})", self.spell_stage(of), all(&arguments[..])),
            Expr::Summary(read, of) => call(spelling(&words::SUMMARIES, *read), &self.observations[*of]),
        };
        Spelt(atom, ATOM)
    }
}

fn joined(left: Spelt, op: BinaryOp, right: Spelt) -> Spelt {
    let function = match op {
        BinaryOp::Pow => {
            return Spelt(format!("{} ^ {}", left.at_least(ATOM), right.at_least(UNARY)), UNARY + 1);
        }
        BinaryOp::Min => "min",
        BinaryOp::Max => "max",
        _ => "floor",
    };
    match words::OPERATORS.iter().find(|(_, (known, _))| *known == op) {
        Some(&(symbol, (_, level))) => {
            let left = left.at_least(level + u8::from(level == words::COMPARISON));
            Spelt(left + &format!(" {symbol} {}", right.at_least(level + 1)), level)
        }
        None => Spelt(format!("{function}({}, {})", left.0, right.0), ATOM),
    }
}
