//! The flags that describe the server, for the cost model's evidence and the rehearsal.

use std::path::PathBuf;

use berth_catalog::Engine;
use berth_diagnose::Server;
use berth_physics::Layout;
use berth_plan::{Deployment, Group, SavedPlan};

use crate::estimating::flags::{self, LayoutFlags, MODEL_HELP, PriceFlags, ProfileFlag, SILICON_HELP};
use crate::exit::{Exit, Outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "The server, for physics and rehearsal")]
pub(super) struct ServerFlags {
    #[arg(long, help = MODEL_HELP)]
    model: Option<String>,
    #[arg(long, help = SILICON_HELP)]
    silicon: Option<String>,
    /// A plan from `berth plan --out`, in place of the model, accelerator and layout
    #[arg(long, value_name = "FILE")]
    pub(super) plan: Option<PathBuf>,
    /// The mean prompt in tokens, for an engine that exports no lengths
    #[arg(long, value_name = "N", value_parser = flags::count, allow_negative_numbers = true)]
    prompt: Option<u32>,
    /// The mean output in tokens, likewise
    #[arg(long, value_name = "N", value_parser = flags::count, allow_negative_numbers = true)]
    output: Option<u32>,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    prices: PriceFlags,
}

impl ServerFlags {
    pub(super) fn engine(&self) -> Option<&'static str> {
        self.layout.engine.engine.map(|engine| engine.kind.name())
    }

    /// None if the server is not described.
    pub(super) fn load(&self) -> Outcome<Option<Server>> {
        let model = self.model.as_deref().map(flags::model).transpose()?;
        let silicon = self.silicon.as_deref().map(flags::silicon).transpose()?;
        let mut planned_tokens = None;
        let mut deployment = match (&self.plan, model, silicon) {
            (Some(path), model, silicon) => {
                let SavedPlan { mut deployment, mean_prompt_tokens, mean_output_tokens, .. } =
                    SavedPlan::load(path)?;
                planned_tokens = Some((mean_prompt_tokens, mean_output_tokens));
                deployment.model = model.map_or(deployment.model, Into::into);
                deployment.serving.silicon = silicon.map_or(deployment.serving.silicon, Into::into);
                deployment
            }
            (None, Some(model), Some(silicon)) => {
                Deployment::new(model, Group::new(silicon, Layout::default(), 1), self.profile.load()?)
            }
            (None, None, None) if !self.describes_more()? => return Ok(None),
            _ => {
                return Err(Exit::bad_input(
                    "physics and rehearsal need both --model and --silicon, or --plan",
                ));
            }
        };
        deployment.serving.layout = self.layout.over(deployment.serving.layout)?;
        if self.plan.is_some() && self.profile.profile.is_some() {
            deployment.profile = self.profile.load()?.into();
        }
        if self.plan.is_none() || !self.prices.prices.is_empty() {
            deployment.prices = self.prices.load(std::slice::from_ref(&*deployment.serving.silicon))?.into();
        }
        Ok(Some(Server {
            deployment,
            prompt_tokens: self.prompt,
            output_tokens: self.output,
            planned_tokens,
        }))
    }

    /// Whether a flag was given that means nothing without a model.
    fn describes_more(&self) -> Outcome<bool> {
        let layout = Layout { engine: Engine::default(), ..self.layout.layout()? };
        let files = self.profile.profile.is_some() || !self.prices.prices.is_empty();
        Ok(layout != Layout::default() || files || self.prompt.or(self.output).is_some())
    }

    /// The server with the engine that its metrics show.
    pub(super) fn running(&self, mut server: Server, adapter: Option<&str>) -> Server {
        let layout = &mut server.deployment.serving.layout;
        let seen = adapter.and_then(|name| name.parse::<Engine>().ok());
        layout.engine = seen.filter(|seen| seen.kind != layout.engine.kind).unwrap_or(layout.engine);
        server
    }
}
