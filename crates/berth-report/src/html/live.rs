//! The pages as `berth ui` shows them: the same header and sections, without the document around them.

use berth_catalog::Model;
use berth_plan::{Capacity, Deployment, Plan, Pools, Replay};
use berth_traffic::Description;

pub use super::comparison::Brief;
pub use super::page::STYLE;
use super::page::{Page, Section};
use crate::estimating::params;
use crate::text::{bytes, count, duration_s, percent, significant, thousands, traffic_line};

/// An answer that can be rendered in several ways.
pub struct View {
    page: Page,
    price_hr: Option<f64>,
}

impl View {
    pub fn of_plan(plan: &Plan, replay: Option<&Replay>) -> Self {
        // A batch is not rented by the month, so its price is not compared as if it were.
        let price_hr =
            plan.pick.as_ref().filter(|_| plan.batch.is_none()).and_then(|pick| pick.fleet.price_hr);
        Self { page: super::plan::page(plan, replay), price_hr }
    }

    pub fn of_capacity(capacity: &Capacity) -> Self {
        let price_hr = capacity.pick.as_ref().and_then(|pick| pick.fleet.price_hr);
        Self { page: super::questions::capacity_page(capacity), price_hr }
    }

    pub fn of_pools(pools: &Pools) -> Self {
        Self { page: super::questions::pools_page(pools), price_hr: pools.price_hr }
    }

    pub fn of_replay(deployment: &Deployment, replay: &Replay, traffic: &berth_traffic::Summary) -> Self {
        let mut page = super::replay::page(replay, traffic);
        page.lead +=
            " These figures are as predicted, while a plan's verdict also allows for the error band.";
        page.sections.splice(1..1, super::memory::memory(deployment, &replay.fleet));
        Self { page, price_hr: replay.fleet.price_hr }
    }

    /// Adds what was said while the input was read. Warnings go above the other sections, and notes below.
    pub fn with_remarks(mut self, warnings: &[String], notes: &[String]) -> Self {
        self.page.sections.insert(0, Section::new("Check your input", "").list(warnings));
        self.page.sections.push(Section::new("Notes on your input", "").list(notes));
        self
    }

    /// A `header` element and the `section` elements after it.
    pub fn fragment(&self) -> String {
        self.page.render_live()
    }

    /// The page that `--html` writes.
    pub fn document(&self) -> String {
        self.page.render()
    }

    pub fn brief(&self, options: Vec<(String, String)>) -> Brief {
        Brief::new(&self.page, self.price_hr, options)
    }
}

/// A fragment whose only section compares two answers.
pub fn comparison(pinned: &Brief, present: &Brief) -> String {
    let (subject, headline, badges, lead, figures) = Default::default();
    let sections = vec![super::comparison::comparison(pinned, present)];
    Page { kind: "Comparison", subject, headline, badges, lead, figures, sections }.render_live()
}

/// What was understood of a model, as plain text.
pub fn model_in_words(model: &Model) -> String {
    let active = match model.active_params() < model.total_params() && model.experts.is_some() {
        true => format!(" ({} active)", params(model.active_params())),
        false => String::new(),
    };
    format!(
        "{} parameters{active}, {} in {}, with a context of {} tokens.",
        params(model.total_params()),
        bytes(model.weights().bytes()),
        model.weight_dtype(),
        thousands(model.context_tokens.into())
    )
}

/// What was understood of traffic, as plain text.
pub fn traffic_in_words(description: &Description) -> String {
    let Description { origin, summary, sessions, .. } = description;
    let mut words = format!(
        "Read as {}. {}, over {}. The mean request has {} prompt and {} output tokens.",
        origin.format,
        traffic_line(summary),
        duration_s(summary.duration_s),
        significant(summary.prompt_tokens.mean, 3),
        significant(summary.output_tokens.mean, 3)
    );
    words.extend(sessions.map(|sessions| format!(" They belong to {}.", count(sessions, "session"))));
    let repeated = summary.prefix_hit_ratio.filter(|ratio| *ratio > 0.0);
    words.extend(repeated.map(|ratio| format!(" {} of prompt tokens repeat a prefix.", percent(ratio))));
    if !origin.models.is_empty() {
        words += &format!(" Models: {}.", origin.listed_models());
    }
    if origin.skipped > 0 {
        words += &format!(" Left out: {}.", origin.listed_skips());
    }
    words
}
