//! A process as data: its arguments, its environment and the files that it reads.

use std::fmt::Display;

/// A program to start. The shell line and the manifests are renderings of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    /// The program, then its arguments.
    pub argv: Vec<Word>,
    pub env: Vec<(&'static str, Word)>,
    /// Each file's name and contents.
    pub files: Vec<(&'static str, Word)>,
}

/// Text with gaps for what is known only where the process starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Word(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Taken as it is, whatever it holds.
    Text(String),
    Variable(Variable),
    /// The path of one of the process's files.
    FilePath(&'static str),
    /// `pattern` once for each replica of a side, with the replica's `host:port` in place of `%s`. In a list
    /// of arguments, spaces separate the words.
    EachReplica {
        side: Side,
        pattern: &'static str,
    },
    /// An argument for every node of a replica but the first.
    OnOtherNodes(&'static str),
}

/// A value that whoever starts the process must supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    /// A checkpoint of the model in the simulated type, where berth knows none.
    Model,
    /// The draft's checkpoint, where none was named.
    DraftModel,
    /// The node's place within its replica, from 0.
    NodeRank,
    /// The address of the replica's first node.
    HeadAddress,
    /// The address at which other replicas reach this node.
    NodeAddress,
    /// The replica's nodes, as `mpirun --host` takes them.
    MpiHosts,
    /// The etcd through which Dynamo's processes find each other.
    EtcdUrl,
    /// The name of the fleet's InferencePool on Kubernetes.
    InferencePool,
}

/// Which of a fleet's replicas a router's argument lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Prefill,
    /// The replicas that decode, which are all of them unless the fleet is split.
    Serving,
}

impl Variable {
    /// Its name in a shell.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "MODEL",
            Self::DraftModel => "DRAFT_MODEL",
            Self::NodeRank => "NODE_RANK",
            Self::HeadAddress => "HEAD_ADDRESS",
            Self::NodeAddress => "NODE_ADDRESS",
            Self::MpiHosts => "MPI_HOSTS",
            Self::EtcdUrl => "ETCD_URL",
            Self::InferencePool => "INFERENCE_POOL",
        }
    }
}

impl Word {
    pub fn text(text: impl Display) -> Self {
        Part::Text(text.to_string()).into()
    }

    /// Puts `part` in place of the first `marker` in this word's text.
    pub(super) fn fill(mut self, marker: &str, part: Part) -> Self {
        let found = self.0.iter().enumerate().find_map(|(at, own)| match own {
            Part::Text(text) => text.split_once(marker).map(|(a, b)| (at, a.to_owned(), b.to_owned())),
            _ => None,
        });
        if let Some((at, before, after)) = found {
            self.0.splice(at..=at, [Part::Text(before), part, Part::Text(after)]);
        }
        self
    }
}

impl From<Part> for Word {
    fn from(part: Part) -> Self {
        Self(vec![part])
    }
}

impl From<Variable> for Word {
    fn from(variable: Variable) -> Self {
        Part::Variable(variable).into()
    }
}

impl Process {
    pub(super) fn new(command: &[&str]) -> Self {
        Self { argv: command.iter().map(Word::text).collect(), ..Self::default() }
    }

    pub(super) fn command(&mut self, words: &[&str]) -> &mut Self {
        self.argv.extend(words.iter().map(Word::text));
        self
    }

    pub(super) fn word(&mut self, word: impl Into<Word>) -> &mut Self {
        self.argv.push(word.into());
        self
    }

    /// Adds a flag that takes no value.
    pub fn switch(&mut self, name: &str) -> &mut Self {
        self.word(Word::text(name))
    }

    pub(super) fn switch_if(&mut self, wanted: bool, name: &str) -> &mut Self {
        if wanted { self.switch(name) } else { self }
    }

    /// Adds a flag and its value.
    pub fn flag(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.switch(name).word(Word::text(value))
    }

    pub(super) fn flag_if(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.flag(name, value),
            None => self,
        }
    }

    /// Adds a file, and the flag that names it.
    pub(super) fn file_flag(&mut self, flag: &str, name: &'static str, contents: Word) -> &mut Self {
        self.files.push((name, contents));
        self.switch(flag).word(Part::FilePath(name))
    }

    pub(super) fn set_env(&mut self, name: &'static str, value: impl Into<Word>) -> &mut Self {
        self.env.push((name, value.into()));
        self
    }

    /// Every part of its arguments, environment and files.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        let named = self.env.iter().chain(&self.files).map(|(_, word)| word);
        self.argv.iter().chain(named).flat_map(|word| &word.0)
    }

    pub fn needs(&self, variable: Variable) -> bool {
        self.parts().any(|part| *part == Part::Variable(variable))
    }

    /// This process as the first node of a replica runs it.
    pub fn on_first_node(&self) -> Self {
        let argv = self.argv.iter().filter_map(|word| match word.0[..] {
            [Part::OnOtherNodes(_)] => None,
            [Part::Variable(Variable::NodeRank)] => Some(Word::text(0)),
            _ => Some(word.clone()),
        });
        Self { argv: argv.collect(), ..self.clone() }
    }

    /// This process as each other node of a replica runs it.
    pub fn on_other_nodes(&self) -> Self {
        let argv = self.argv.iter().map(|word| match word.0[..] {
            [Part::OnOtherNodes(argument)] => Word::text(argument),
            _ => word.clone(),
        });
        Self { argv: argv.collect(), ..self.clone() }
    }
}
