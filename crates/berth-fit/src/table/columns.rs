//! The columns of a table of cases.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use berth_catalog::{Dtype, Engine, Model, Silicon};
use berth_files::{Column, Error, Result, Row, Table, closest, did_you_mean, excerpt, same_name};
use berth_physics::Layout;

use crate::{Case, Draft, Figures, Load, PrefillReplicas, Stat};

const REQUIRED: [&str; 4] = ["model", "silicon", "prompt_tokens", "output_tokens"];
const OPTIONAL: [&str; 35] = [
    "source",
    "engine",
    "engine_version",
    "tp",
    "pp",
    "ep",
    "dp_attention",
    "weight_dtype",
    "kv_dtype",
    "gpu_memory_utilization",
    "max_num_seqs",
    "max_num_batched_tokens",
    "max_model_len",
    "block_size",
    "kv_cache_tokens",
    "node_link_gb_s",
    "replicas",
    "prefill_replicas",
    "prefill_tp",
    "prefill_ep",
    "prefill_dp_attention",
    "prefill_max_num_batched_tokens",
    "draft_tokens",
    "acceptance_rate",
    "length_spread",
    "load",
    "concurrency",
    "rate_rps",
    "num_requests",
    "stat",
    "ttft_ms",
    "tpot_ms",
    "output_tok_s",
    "ttft_p99_ms",
    "tpot_p99_ms",
];
const MEASURED: [&str; 6] = ["source", "ttft_ms", "tpot_ms", "output_tok_s", "ttft_p99_ms", "tpot_p99_ms"];
/// The names of berth's flags and of vLLM's.
const ALIASES: [(&str, &str); 6] = [
    ("rate", "rate_rps"),
    ("batch", "concurrency"),
    ("requests", "num_requests"),
    ("tensor_parallel_size", "tp"),
    ("pipeline_parallel_size", "pp"),
    ("kv_cache_dtype", "kv_dtype"),
];
const STATS: [(&str, Stat); 7] = [
    ("mean", Stat::Mean),
    ("average", Stat::Mean),
    ("avg", Stat::Mean),
    ("median", Stat::Median),
    ("p50", Stat::Median),
    ("tail", Stat::Tail),
    ("max", Stat::Tail),
];
const SWITCH: [(&str, bool); 6] =
    [("true", true), ("yes", true), ("1", true), ("false", false), ("no", false), ("0", false)];

/// Each name is loaded once, and so is the reason that it cannot be.
type Loaded<T> = HashMap<String, std::result::Result<Arc<T>, String>>;

pub(super) struct Reader<'a> {
    columns: HashMap<&'static str, Column>,
    /// A remark on each column that looks meant to be read, and is not.
    unread: Vec<String>,
    folder: Option<&'a Path>,
    models: Loaded<Model>,
    silicon: Loaded<Silicon>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(table: &Table<'_>, folder: Option<&'a Path>) -> Result<Self> {
        let spellings = |name: &'static str| {
            let aliases = ALIASES.iter().filter(move |(_, meant)| *meant == name).map(|(alias, _)| *alias);
            [name].into_iter().chain(aliases).collect::<Vec<_>>()
        };
        let present = OPTIONAL.into_iter().filter(|&name| table.column(&spellings(name)).is_some());
        let columns =
            REQUIRED.into_iter().chain(present).map(|name| Ok((name, table.require(&spellings(name))?)));
        let columns: HashMap<_, _> = columns.collect::<Result<_>>()?;
        let unread =
            table.columns().filter(|column| columns.values().all(|read| read.index() != column.index()));
        let unread =
            unread.filter_map(|column| near_miss(&table.headers()[column.index()], &columns)).collect();
        Ok(Self { columns, unread, folder, models: HashMap::new(), silicon: HashMap::new() })
    }

    pub(super) fn case(&mut self, row: Row<'_>) -> Result<Case> {
        let cells = Cells { row, columns: &self.columns };
        let folder = self.folder;
        let layout = cells.layout()?;
        let case = Case {
            model: cells.loaded("model", &mut self.models, |name| load_model(name, folder))?,
            silicon: cells.loaded("silicon", &mut self.silicon, Silicon::load)?,
            layout,
            replicas: cells.count("replicas")?.unwrap_or(1),
            prefill: cells.prefill(&layout)?,
            draft: cells.draft()?,
            prompt_tokens: row.number(self.columns["prompt_tokens"])?,
            output_tokens: row.number(self.columns["output_tokens"])?,
            length_spread: cells.number("length_spread")?,
            load: cells.load()?,
            num_requests: cells.count("num_requests")?,
            stat: cells.choice("stat", &STATS)?.unwrap_or_default(),
            measured: Figures {
                ttft_ms: cells.number("ttft_ms")?,
                tpot_ms: cells.number("tpot_ms")?,
                output_tok_s: cells.number("output_tok_s")?,
                ttft_p99_ms: cells.number("ttft_p99_ms")?,
                tpot_p99_ms: cells.number("tpot_p99_ms")?,
            },
            source: cells.text("source").unwrap_or_default(),
            table: String::new(),
        };
        case.check().map_err(|error| row.locate(error))?;
        Ok(case)
    }

    pub(super) fn note(&self, row: Row<'_>) -> Option<String> {
        let cells = Cells { row, columns: &self.columns };
        let unknown = cells.text("engine").filter(|_| cells.engine().is_none());
        let engine =
            unknown.map(|name| format!("unknown engine {}: taken as {}", excerpt(&name), Engine::default()));
        let remarks: Vec<_> = engine.into_iter().chain(self.unread.iter().cloned()).collect();
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }
}

/// Tables have columns of their own, so only one that resembles a setting which the table lacks is remarked on.
fn near_miss(header: &str, read: &HashMap<&'static str, Column>) -> Option<String> {
    let settings = OPTIONAL.into_iter().filter(|name| !read.contains_key(name) && !MEASURED.contains(name));
    let meant = closest(header, settings)?;
    Some(format!("the column {} is not read: name it `{meant}` if that is what it means", excerpt(header)))
}

fn load_model(name: &str, folder: Option<&Path>) -> berth_catalog::Result<Model> {
    let file = folder.map(|folder| folder.join(format!("{}.json", name.replace('/', "--"))));
    match file.filter(|file| file.is_file()) {
        Some(file) => Ok(Model { name: name.to_owned(), ..Model::load(&file.to_string_lossy())? }),
        None => Model::load(name),
    }
}

struct Cells<'r, 'c> {
    row: Row<'r>,
    columns: &'c HashMap<&'static str, Column>,
}

impl Cells<'_, '_> {
    fn filled(&self, name: &str) -> Option<Column> {
        self.row.filled(self.columns.get(name).copied())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.filled(name).map(|column| self.row.text(column).into_owned())
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        self.row.optional_number(self.filled(name))
    }

    /// A count too large for its type is left for the range checks to refuse.
    fn count(&self, name: &str) -> Result<Option<u32>> {
        let count = self.row.optional_whole(self.filled(name))?;
        Ok(count.map(|count| u32::try_from(count).unwrap_or(u32::MAX)))
    }

    fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.filled(name).map(|column| self.row.parse(column, parse)).transpose()
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.parsed(name, |text| {
            let found = choices.iter().find(|(choice, _)| same_name(choice, text));
            found.map(|&(_, value)| value).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|&(choice, _)| choice).collect();
                let hint = did_you_mean(text, &names);
                Error::new(format!("{} is not one of {}{hint}", excerpt(text), names.join(", ")))
            })
        })
    }

    /// `auto` leaves the type to the checkpoint, as in an engine's flags.
    fn dtype(&self, name: &str) -> Result<Option<Dtype>> {
        let parse =
            |text: &str| (!same_name(text, "auto")).then(|| text.parse().map_err(Error::new)).transpose();
        Ok(self.parsed(name, parse)?.flatten())
    }

    fn loaded<T>(
        &self,
        name: &str,
        known: &mut Loaded<T>,
        load: impl FnOnce(&str) -> berth_catalog::Result<T>,
    ) -> Result<Arc<T>> {
        let key = self.text(name).ok_or_else(|| self.row.error(format!("the row names no {name}")))?;
        let loaded =
            known.entry(key).or_insert_with_key(|key| load(key).map(Arc::new).map_err(|e| e.to_string()));
        loaded.clone().map_err(|cause| self.row.error(cause))
    }

    fn engine(&self) -> Option<Engine> {
        let name = self.text("engine").unwrap_or_else(|| Engine::default().to_string());
        let version = self.text("engine_version").unwrap_or_default();
        let (name, version) = name.split_once('@').unwrap_or((&name, &version));
        Engine::named(name, version)
    }

    fn layout(&self) -> Result<Layout> {
        Ok(Layout {
            engine: self.engine().unwrap_or_default(),
            tp: self.count("tp")?.unwrap_or(1),
            pp: self.count("pp")?.unwrap_or(1),
            ep: self.count("ep")?.unwrap_or(1),
            dp_attention: self.choice("dp_attention", &SWITCH)?.unwrap_or(false),
            weight_dtype: self.dtype("weight_dtype")?,
            kv_dtype: self.dtype("kv_dtype")?,
            gpu_memory_utilization: self.number("gpu_memory_utilization")?,
            max_num_seqs: self.count("max_num_seqs")?,
            max_num_batched_tokens: self.count("max_num_batched_tokens")?,
            max_model_len: self.count("max_model_len")?,
            block_size: self.count("block_size")?,
            without_prefix_cache: false,
            kv_cache_tokens: self.row.optional_whole(self.filled("kv_cache_tokens"))?,
            node_link_gb_s: self.number("node_link_gb_s")?,
        })
    }

    /// Any `prefill_…` cell makes the row a split.
    fn prefill(&self, serving: &Layout) -> Result<Option<PrefillReplicas>> {
        let mut columns = OPTIONAL.into_iter().filter(|name| name.starts_with("prefill_"));
        if !columns.any(|name| self.filled(name).is_some()) {
            return Ok(None);
        }
        let layout = Layout {
            tp: self.count("prefill_tp")?.unwrap_or(serving.tp),
            ep: self.count("prefill_ep")?.unwrap_or(1),
            dp_attention: self.choice("prefill_dp_attention", &SWITCH)?.unwrap_or(false),
            max_num_batched_tokens: self.count("prefill_max_num_batched_tokens")?,
            ..serving.for_prefill()
        };
        let replicas = self.count("prefill_replicas")?.unwrap_or(1);
        Ok((replicas > 0).then_some(PrefillReplicas { layout, replicas }))
    }

    fn draft(&self) -> Result<Option<Draft>> {
        let tokens = self.count("draft_tokens")?.filter(|&tokens| tokens > 0);
        match (tokens, self.number("acceptance_rate")?) {
            (Some(tokens), Some(acceptance_rate)) => Ok(Some(Draft { tokens, acceptance_rate })),
            (Some(_), None) => Err(self.row.error("draft_tokens needs an acceptance_rate")),
            (None, _) => Ok(None),
        }
    }

    /// Without a `load`, a rate means Poisson arrivals, and anything else a closed loop.
    fn load(&self) -> Result<Load> {
        let (clients, rate) = (self.count("concurrency")?, self.number("rate_rps")?);
        let burst = clients.or(self.count("num_requests")?).map(|concurrency| Load::Burst { concurrency });
        let closed = Some(Load::Closed { concurrency: clients.unwrap_or(1) });
        let poisson = rate.map(|rate_rps| Load::Poisson { rate_rps });
        let loads = [
            ("burst", burst.ok_or("a burst needs a concurrency")),
            ("closed", closed.filter(|_| clients.is_some()).ok_or("a closed loop needs a concurrency")),
            ("poisson", poisson.ok_or("a poisson load needs a rate_rps")),
            (
                "constant",
                rate.map(|rate_rps| Load::Constant { rate_rps }).ok_or("a constant load needs a rate_rps"),
            ),
        ];
        let implied = match (clients, rate) {
            (Some(_), Some(_)) => Err("the row has both a concurrency and a rate_rps, so it needs a load"),
            _ => poisson.or(closed).ok_or("the row has no load"),
        };
        self.choice("load", &loads)?.unwrap_or(implied).map_err(|cause| self.row.error(cause))
    }
}
