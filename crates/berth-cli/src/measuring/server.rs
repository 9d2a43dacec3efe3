//! The flags that reach a live server.

use std::time::Duration;

use berth_measure::Subject;
use berth_measure::client::Endpoint;
use berth_measure::sound::{Claim, Server};
use berth_physics::Profile;

use super::exit;
use crate::exit::Outcome;
use crate::output;

const MAX_TIMEOUT_S: f64 = 86_400.0;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(super) struct ServerFlags {
    /// Where the server is, such as http://localhost:8000
    #[arg(long, value_name = "URL", required_unless_present = "mock")]
    base_url: Option<String>,
    /// The model's name on the server [default: the only one that it lists]
    #[arg(long, value_name = "NAME")]
    model_id: Option<String>,
    /// Use /v1/chat/completions in place of /v1/completions
    #[arg(long)]
    chat: bool,
    /// A bearer token; safer in the environment, where OPENAI_API_KEY also serves
    #[arg(long, value_name = "KEY", env = "BERTH_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The longest that one request may take
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = timeout, allow_negative_numbers = true)]
    timeout: Duration,
    /// Go on even if the server describes another model than --model
    #[arg(long)]
    trust_model: bool,
}

/// A bare number is seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = berth_files::parse_number(text).or_else(|_| berth_files::parse_duration_s(text));
    match seconds.map_err(|error| error.to_string())? {
        seconds if seconds > 0.0 && seconds <= MAX_TIMEOUT_S => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("must be above 0 and at most a day".into()),
    }
}

impl ServerFlags {
    fn endpoint(&self) -> Outcome<Endpoint> {
        let key = self.api_key.clone().filter(|key| !key.is_empty());
        let key = key.or_else(|| std::env::var("OPENAI_API_KEY").ok());
        let url = self.base_url.as_deref().unwrap_or_default();
        Endpoint::new(url, key.as_deref(), self.chat, self.timeout).map_err(exit)
    }

    pub(super) fn connect(&self, subject: &Subject) -> Outcome<Server> {
        let weight_dtype = subject.replica(Profile::built_in())?.settings.weight_dtype;
        let claim = Claim { model_id: self.model_id.clone(), weight_dtype, trust: self.trust_model };
        let endpoint = self.endpoint()?;
        crate::signals::leave_ctrl_c_to_the_command();
        let server = Server::connect(&endpoint, &subject.model, &claim).map_err(exit)?;
        server.warnings.iter().for_each(output::warning);
        Ok(server)
    }
}
