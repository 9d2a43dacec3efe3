//! Ctrl-C and SIGTERM end a command at once, as they do by default, but without leaving half-written files.

use std::sync::atomic::{AtomicBool, Ordering};

static COMMAND_HANDLES_CTRL_C: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C is left to a command that listens for it, so that it can keep what it has measured.
pub(crate) fn leave_ctrl_c_to_the_command() {
    COMMAND_HANDLES_CTRL_C.store(true, Ordering::SeqCst);
}

/// Starts the thread that waits for the signals. Where that fails they keep their default, which ends the
/// command just the same.
#[cfg(unix)]
pub(crate) fn watch() {
    use signal_hook::consts::{SIGINT, SIGTERM};

    static STARTED: std::sync::Once = std::sync::Once::new();
    let wait = || {
        let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]) else { return };
        for signal in signals.forever() {
            if signal != SIGINT || !COMMAND_HANDLES_CTRL_C.load(Ordering::SeqCst) {
                // Dying of the signal, and not by an exit status, is what makes a shell stop its script too.
                berth_files::end_without_drafts(|| {
                    drop(signal_hook::low_level::emulate_default_handler(signal))
                });
            }
        }
    };
    STARTED.call_once(|| drop(std::thread::Builder::new().spawn(wait)));
}

#[cfg(not(unix))]
pub(crate) fn watch() {}
