//! Every limit of the server. `docs/reference/ui.md` lists them for users.

use std::time::Duration;

pub(crate) const MAX_QUESTION_BYTES: usize = 1 << 20;
pub(crate) const MAX_UPLOAD_BYTES: usize = 64 << 20;
pub(crate) const MAX_UNZIPPED_BYTES: u64 = 256 << 20;
pub(crate) const MAX_FILE_NAME_BYTES: usize = 200;
/// Beyond either of these, the oldest uploads are forgotten.
pub(crate) const MAX_KEPT_BYTES: usize = 128 << 20;
pub(crate) const MAX_KEPT_FILES: usize = 256;
/// Further uploads wait unread, so they take no memory.
pub(crate) const MAX_UPLOADS_AT_ONCE: usize = 2;
/// For a request's body to arrive.
pub(crate) const MAX_SENDING_TIME: Duration = Duration::from_secs(30);

/// As many as are drawn from a load curve, so that any curve can be planned.
pub(crate) const MAX_REQUESTS: u64 = 2_000_000;
/// One search uses every core. The others are for a second tab, and for a fleet that is opened meanwhile.
pub(crate) const MAX_QUESTIONS_AT_WORK: usize = 3;
pub(crate) const MAX_QUESTIONS_WAITING: usize = 32;
pub(crate) const MAX_WORKING_TIME: Duration = Duration::from_secs(600);
