//! The flags of a scenario, made from the declarations that a command takes.

use std::marker::PhantomData;
use std::sync::LazyLock;

use berth_scenario::{Command, Declaration, Kind, Loader, Options, Remark, Resolved, declarations};
use clap::{Arg, ArgAction, ArgMatches};
use serde_json::Value;

use crate::exit::Outcome;
use crate::output;

/// Says each remark on standard error as it is made.
static LOADER: LazyLock<Loader> = LazyLock::new(|| {
    Loader::new(|remark| match remark {
        Remark::Note(text) => output::note(berth_report::text::harmless(&text)),
        Remark::Warning(text) => output::warning(berth_report::text::harmless(&text)),
    })
});

/// Implemented by a command's arguments, to say which options they include.
pub(crate) trait TakesOptions {
    const COMMAND: Command;
}

/// To be flattened into the arguments `A` of a command.
pub(crate) struct OptionFlags<A> {
    pub(crate) given: Options,
    arguments: PhantomData<A>,
}

impl<A: TakesOptions> OptionFlags<A> {
    pub(crate) fn resolve(&self) -> Outcome<Resolved<'static>> {
        Ok(berth_scenario::resolve(A::COMMAND, &self.given, &LOADER)?)
    }

    fn taken() -> impl Iterator<Item = &'static Declaration> {
        declarations().iter().filter(|option| option.is_taken_by(A::COMMAND))
    }
}

impl<A: TakesOptions> clap::Args for OptionFlags<A> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Self::taken().map(|option| flag(option, A::COMMAND)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<A: TakesOptions> clap::FromArgMatches for OptionFlags<A> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self { given: Options::default(), arguments: PhantomData };
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in Self::taken() {
            if option.kind == Kind::Switch {
                if matches.get_flag(&option.key) {
                    self.given.insert(option, vec![Value::Bool(!option.negated)]);
                }
            } else if let Some(values) = matches.get_many::<Vec<Value>>(&option.key) {
                self.given.insert(option, values.flatten().cloned().collect());
            }
        }
        Ok(())
    }
}

fn flag(option: &'static Declaration, command: Command) -> Arg {
    let flag = Arg::new(&*option.key)
        .long(option.flag())
        .aliases(option.aliases.iter().map(|alias| alias.replace('_', "-")))
        .help(option.help_in(command))
        .help_heading(&*option.heading);
    if option.kind == Kind::Switch {
        return flag.action(ArgAction::SetTrue);
    }
    // A negative value is then refused by the option, with its own message, and not as an unknown flag.
    let flag = flag
        .value_parser(|text: &str| option.read(&text.into()))
        .allow_negative_numbers(true)
        .allow_hyphen_values(matches!(option.kind, Kind::Target | Kind::Duration | Kind::ApiPrice));
    let is_list = option.is_list_in(command);
    let flag = match is_list {
        true => flag.value_name(format!("{},…", option.value)).value_delimiter(','),
        false => flag.value_name(&*option.value),
    };
    match option.kind {
        Kind::SwitchOrRange => flag.num_args(0..=1).default_missing_value("true"),
        _ if !is_list && !option.repeats => flag,
        Kind::Name | Kind::Prices | Kind::Chips => flag.action(ArgAction::Append).num_args(1..),
        _ => flag.action(ArgAction::Append),
    }
}
