//! Command lines that a user can copy.

use std::path::Path;

use berth_plan::Candidate;
use berth_scenario::{Declaration, Kind, ResolvedWorkload, Result};

const RECORDS_FILE: &str = "records.jsonl";
const PROFILE_FILE: &str = "profile.json";

/// `berth` and these words, each quoted for the shell.
pub fn berth_command(words: impl IntoIterator<Item = String>) -> String {
    let quoted = |word: String| {
        let word = word.replace(char::is_control, " ");
        // A flag and its value read better apart, unless the value could be taken for a flag.
        let parts = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") && !value.starts_with('-') => vec![flag, value],
            _ => vec![&*word],
        };
        shlex::try_join(parts).expect("the word holds no NUL")
    };
    words.into_iter().map(quoted).fold("berth".into(), |line, word| line + " " + &word)
}

/// Measures one replica of a marginal fleet, calibrates to it, and plans again. `saved` is the plan's file.
pub(crate) fn commands_that_settle(
    marginal: &Candidate,
    asked: &ResolvedWorkload,
    saved: Option<&Path>,
) -> Result<Vec<String>> {
    let describes_a_replica = |arg: &&String| {
        let flag = arg.split_once('=').map_or(arg.as_str(), |(flag, _)| flag);
        Declaration::find(flag).is_some_and(|option| option.describes_a_replica())
    };
    let model = asked.options.one("model")?.unwrap_or(marginal.fleet.model.clone());
    let mut sound = vec!["sound".into(), "--base-url=URL".into(), format!("--model={model}")];
    sound.extend(marginal.fleet.replay_args.iter().filter(describes_a_replica).cloned());
    sound.push(format!("--out={RECORDS_FILE}"));

    let mut calibrate = vec!["calibrate".into(), RECORDS_FILE.into(), format!("--out={PROFILE_FILE}")];
    calibrate.extend(asked.options.one::<String>("profile")?.map(|prior| format!("--profile={prior}")));

    let mut question = asked.options.clone();
    question.retain(|option| option.key != "profile" && option.kind != Kind::Address);
    let mut plan = vec!["plan".into()];
    plan.extend(saved.map_or_else(|| question.flags(), |file| vec![format!("--plan={}", file.display())]));
    plan.push(format!("--profile={PROFILE_FILE}"));
    Ok(vec![
        marginal.fleet.serving.launch.clone(),
        berth_command(sound),
        berth_command(calibrate),
        berth_command(plan),
    ])
}
