//! What varies from one cluster or host to the next.

use std::net::SocketAddr;
use std::str::FromStr;

use berth_files::excerpt;
use berth_scenario::{Error, Result};
use serde::Deserialize;

use crate::names::{MAX_NAME_CHARS, is_dns_label, is_dns_name, split_label};

const MAX_DRAIN_S: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Platform {
    #[default]
    Kubernetes,
    Compose,
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "kubernetes" | "k8s" => Ok(Self::Kubernetes),
            "compose" | "docker-compose" => Ok(Self::Compose),
            _ => {
                Err(Error::invalid(format!("unknown platform {}; use kubernetes or compose", excerpt(text))))
            }
        }
    }
}

impl TryFrom<String> for Platform {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// The flags of `berth deploy`, which `docs/reference/deploying.md` describes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeployOptions {
    pub to: Platform,
    pub name: Option<String>,
    pub workload: Option<String>,
    pub image: Option<String>,
    pub router_image: Option<String>,
    pub checkpoint: Option<String>,
    pub draft_model: Option<String>,
    pub drain_s: Option<f64>,
    pub namespace: Option<String>,
    pub node_selector: Vec<String>,
    pub prefill_node_selector: Vec<String>,
    pub token_secret: Option<String>,
    pub cache_claim: Option<String>,
    pub prometheus: Option<String>,
    pub gateway: Option<String>,
    pub listen: Option<SocketAddr>,
    pub force: bool,
    /// Someone else sent the plan, so this machine's disk is not asked whether a checkpoint is a path.
    #[serde(skip)]
    pub confined: bool,
}

impl DeployOptions {
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Refuses values that the platform would refuse later and less clearly, and flags that it has no use for.
    pub(crate) fn check(&self) -> Result<()> {
        let label = "lower-case letters, digits and dashes";
        let name_rule = format!("at most {MAX_NAME_CHARS} {label}, and start with a letter");
        let is_name = |name: &str| {
            is_dns_label(name)
                && name.len() <= MAX_NAME_CHARS
                && name.starts_with(|c: char| c.is_ascii_lowercase())
        };
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
        let is_line = |text: &str| !text.trim().is_empty() && !text.contains(char::is_control);
        require("--name", &self.name, is_name, &name_rule)?;
        require("--namespace", &self.namespace, is_dns_label, &format!("at most 63 {label}"))?;
        require("--token-secret", &self.token_secret, is_dns_name, label)?;
        require("--cache-claim", &self.cache_claim, is_dns_name, label)?;
        require("--gateway", &self.gateway, is_dns_name, label)?;
        require("--image", &self.image, is_word, "an image's name with its tag")?;
        require("--router-image", &self.router_image, is_word, "an image's name with its tag")?;
        require("--checkpoint", &self.checkpoint, is_line, "a Hugging Face id or a path")?;
        require("--draft-model", &self.draft_model, is_line, "a Hugging Face id or a path")?;
        let is_label = |text: &str| split_label(text).is_some();
        require("--node-selector", &self.node_selector, is_label, "a node's label as KEY=VALUE")?;
        require(
            "--prefill-node-selector",
            &self.prefill_node_selector,
            is_label,
            "a node's label as KEY=VALUE",
        )?;
        let is_plain_url = |url: &str| {
            is_word(url)
                && (url.starts_with("http://") || url.starts_with("https://"))
                && !url.contains(['@', '?'])
        };
        let url_rule =
            "a URL such as http://prometheus:9090, with no password or query, since it is written to a file";
        require("--prometheus", &self.prometheus, is_plain_url, url_rule)?;
        if self.drain_s.is_some_and(|seconds| !(0.0..=MAX_DRAIN_S).contains(&seconds)) {
            return Err(Error::invalid("--drain must be between 0s and 24h"));
        }
        self.check_platform()
    }

    fn check_platform(&self) -> Result<()> {
        let given = [
            ("--namespace", self.namespace.is_some(), Platform::Kubernetes),
            ("--node-selector", !self.node_selector.is_empty(), Platform::Kubernetes),
            ("--prefill-node-selector", !self.prefill_node_selector.is_empty(), Platform::Kubernetes),
            ("--token-secret", self.token_secret.is_some(), Platform::Kubernetes),
            ("--cache-claim", self.cache_claim.is_some(), Platform::Kubernetes),
            ("--prometheus", self.prometheus.is_some(), Platform::Kubernetes),
            ("--gateway", self.gateway.is_some(), Platform::Kubernetes),
            ("--listen", self.listen.is_some(), Platform::Compose),
        ];
        match given.into_iter().find(|&(_, is_given, platform)| is_given && platform != self.to) {
            Some((flag, _, Platform::Kubernetes)) => {
                Err(Error::invalid(format!("{flag} needs --to kubernetes")))
            }
            Some((flag, _, Platform::Compose)) => Err(Error::invalid(format!("{flag} needs --to compose"))),
            None => Ok(()),
        }
    }
}

/// The message leaves the value out, because a token or a password is a likely mistake in several of these flags.
fn require<'a>(
    flag: &str,
    values: impl IntoIterator<Item = &'a String>,
    is_valid: impl Fn(&str) -> bool,
    rule: &str,
) -> Result<()> {
    match values.into_iter().all(|value| is_valid(value)) {
        true => Ok(()),
        false => Err(Error::invalid(format!("{flag} must be {rule}"))),
    }
}
