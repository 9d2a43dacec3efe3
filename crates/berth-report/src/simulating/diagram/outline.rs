//! What a diagram shows: the steps that take time or decide the path, and what encloses them.

use berth_lang::Program;
use berth_lang::program::{Expr, Phase, Ref, StageKind, Stmt, StmtKind};

use super::captions::Captions;

/// Statements drawn; a longer program ends in a note.
const MAX_STEPS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Terminal,
    Stage,
    Engine,
    Pool,
    Control,
}

/// A title, and lines under it.
pub(super) type Lines = Vec<String>;

pub(super) enum Node {
    Card(Role, Lines),
    Frame(Role, Lines, Vec<Node>),
    Choice(String, Vec<Node>, Vec<Node>),
    Loop(String, Vec<Node>),
    /// A card after which the path does not go on.
    End,
}

pub(super) struct Outline {
    pub path: Vec<Node>,
    /// The pools and stages that no statement on the path describes.
    pub others: Vec<Node>,
}

struct Walk<'p> {
    program: &'p Program,
    captions: Captions<'p>,
    steps: usize,
    is_server_drawn: bool,
}

pub(super) fn outline(program: &Program) -> Outline {
    let mut walk = Walk { program, captions: Captions::new(program), steps: 0, is_server_drawn: false };
    let mut path = vec![Node::Card(Role::Terminal, walk.captions.arrivals())];
    path.extend(walk.block(&program.workload.session));
    path.push(Node::Card(Role::Terminal, vec!["session ends".to_owned()]));
    let others =
        walk.captions.undescribed().take(MAX_STEPS).map(|(role, lines)| Node::Card(role, lines)).collect();
    Outline { path, others }
}

impl Walk<'_> {
    fn block(&mut self, block: &[Stmt]) -> Vec<Node> {
        block.iter().filter_map(|stmt| self.statement(&stmt.kind)).collect()
    }

    fn statement(&mut self, kind: &StmtKind) -> Option<Node> {
        if matches!(kind, StmtKind::Set(..) | StmtKind::Observe(..)) {
            return None;
        }
        self.steps += 1;
        if self.steps > MAX_STEPS {
            let note =
                || Node::Card(Role::Control, vec![format!("only the first {MAX_STEPS} steps are drawn")]);
            return (self.steps == MAX_STEPS + 1).then(note);
        }
        let program = self.program;
        Some(match kind {
            StmtKind::Turn if !self.is_server_drawn => {
                self.is_server_drawn = true;
                Node::Frame(Role::Terminal, vec!["turn: the server".to_owned()], self.block(&program.server))
            }
            StmtKind::If(test, then, otherwise) => match (self.block(then), self.block(otherwise)) {
                (then, otherwise) if then.is_empty() && otherwise.is_empty() => return None,
                (then, otherwise) => Node::Choice(format!("if {}", program.spell(test)), then, otherwise),
            },
            StmtKind::While(Expr::Number(1.0), body) => Node::Loop("loop".to_owned(), self.block(body)),
            StmtKind::While(test, body) => {
                Node::Loop(format!("while {}", program.spell(test)), self.block(body))
            }
            StmtKind::Hold { hold, body } => {
                Node::Frame(Role::Pool, self.captions.hold("hold", hold), self.block(body))
            }
            StmtKind::Fork(body) => Node::Frame(
                Role::Control,
                vec!["fork: beside what follows, until join".to_owned()],
                self.block(body),
            ),
            StmtKind::Request { engine, input, output } => self.request(engine, input, output),
            StmtKind::End => Node::End,
            _ => self.card(kind),
        })
    }

    /// The engine between its connector's steps, inside what the request takes.
    fn request(&mut self, of: &Ref, input: &Expr, output: &Expr) -> Node {
        let program = self.program;
        let work = format!("{} tokens in, {} out", program.spell(input), program.spell(output));
        let card = self.on_stages(program.spell_stage(of), work, std::slice::from_ref(of));
        let StageKind::Engine(engine) = &program.stages[of.declaration].kind else { return card };
        let Some(taking) = &engine.taking else { return card };
        let (lines, mut body) = (self.captions.hold("admit, taking", taking), vec![card]);
        if let Some(connector) = &engine.connector {
            body.insert(
                0,
                Node::Choice("if there is KV to load".to_owned(), self.block(&connector.load_steps), vec![]),
            );
            body.extend(connector.save.iter().flat_map(|save| self.block(&save.steps)));
        }
        Node::Frame(Role::Pool, lines, body)
    }

    fn card(&mut self, kind: &StmtKind) -> Node {
        let program = self.program;
        let on_pool = |verb: &str, pool: &Ref, amount: Option<&Expr>| {
            let amount = amount.map(|amount| format!(" ({})", program.spell(amount))).unwrap_or_default();
            Node::Card(Role::Pool, vec![format!("{verb} {}{amount}", program.spell_pool(pool))])
        };
        match kind {
            StmtKind::Run(run) => {
                let names: Vec<_> = run.stages.iter().map(|stage| program.spell_stage(stage)).collect();
                let work = match run.phase {
                    Some(Phase::Prefill) => "prefill",
                    Some(Phase::Decode) => "decode",
                    None => "work",
                };
                self.on_stages(names.join(" + "), format!("{work} {}", program.spell(&run.work)), &run.stages)
            }

            StmtKind::Choose { attribute, count, keys } => Node::Card(
                Role::Control,
                vec![
                    format!("choose {} of {}", program.attributes[*attribute], program.spell(count)),
                    format!("least {}", self.captions.list(keys)),
                ],
            ),
            StmtKind::Grow(pool, amount) => on_pool("grow", pool, Some(amount)),
            StmtKind::Shrink(pool, amount) => on_pool("shrink", pool, Some(amount)),
            StmtKind::Load(pool, amount) => on_pool("load", pool, Some(amount)),
            StmtKind::Release(pool) => on_pool("release", pool, None),
            StmtKind::Drop(pool) => on_pool("drop", pool, None),
            StmtKind::Turn => Node::Card(Role::Terminal, vec!["turn: the server again".to_owned()]),
            _ => Node::Card(Role::Control, vec!["join".to_owned()]),
        }
    }

    fn on_stages(&mut self, title: String, work: String, stages: &[Ref]) -> Node {
        let is_engine = matches!(self.program.stages[stages[0].declaration].kind, StageKind::Engine(_));
        let described = stages.iter().flat_map(|stage| self.captions.stage(stage.declaration));
        Node::Card(
            if is_engine { Role::Engine } else { Role::Stage },
            [title, work].into_iter().chain(described).collect(),
        )
    }
}
