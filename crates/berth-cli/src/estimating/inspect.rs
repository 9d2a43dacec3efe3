//! `berth inspect`.

use berth_catalog::{Model, Silicon};
use berth_physics::{Layout, Profile, Replica, Unrunnable};
use berth_placement::Inspection;

use super::flags::{self, LayoutFlags, ModelFlag};
use crate::exit::{Exit, Outcome};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelFlag,
    #[arg(long, help = flags::SILICON_HELP)]
    silicon: Option<String>,
    /// Request lengths, prompt and output together, for which to count the requests that fit
    #[arg(long, value_name = "N", num_args = 1.., value_parser = flags::count, requires = "silicon", allow_negative_numbers = true)]
    tokens: Vec<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    layout: LayoutFlags,
}

pub(super) fn run(args: &Args) -> Outcome {
    let layout = args.layout.layout()?;
    let model = args.model.load()?;
    let inspection = match &args.silicon {
        Some(name) => {
            Inspection::of_replica(&replica(&model, &flags::silicon(name)?, &layout)?, &args.tokens)
        }
        None => {
            if layout != (Layout { weight_dtype: layout.weight_dtype, ..Layout::default() }) {
                output::warning(
                    "the layout flags other than --weight-dtype have no effect without --silicon",
                );
            }
            Inspection::of_model(
                &model.with_weight_dtype(layout.weight_dtype.unwrap_or(model.weight_dtype())),
            )
        }
    };
    if args.json {
        output::json(&inspection)
    } else {
        output::text(berth_report::estimating::inspection(&inspection))
    }
}

fn replica(model: &Model, silicon: &Silicon, layout: &Layout) -> Outcome<Replica> {
    let profile = Profile::built_in();
    let replica = Replica::with_any_context(model, silicon, layout, profile).map_err(|error| {
        let remedy =
            Replica::smallest(model, silicon, layout, profile, 1, 1.0).map_or(String::new(), |smallest| {
                let split = [
                    ("tp", smallest.settings.tp),
                    ("pp", smallest.settings.pp),
                    ("ep", smallest.settings.ep),
                ];
                let given = split.iter().filter(|(name, ways)| *ways > 1 || *name == "tp");
                given.fold("; the smallest layout that runs is".into(), |text, (name, ways)| {
                    format!("{text} --{name} {ways}")
                })
            });
        Exit::bad_input(format!("{error}{remedy}"))
    })?;
    match replica.check_context() {
        // Real servers start this close to the limit, and the capacity is a prediction.
        Err(Unrunnable::Memory(cause)) => output::warning(format!("the engine may not start: {cause}")),
        checked => checked?,
    }
    if layout.max_model_len.is_none() && replica.settings.max_model_len < model.context_tokens {
        let longest = replica.settings.max_model_len;
        output::note(format!(
            "the model's whole context does not fit; launch it with --max-model-len {longest} or less"
        ));
    }
    Ok(replica)
}
