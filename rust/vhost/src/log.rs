//! Standard error, which a guest can neither flood nor forge lines in.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

const LINES_IN_WINDOW: u32 = 20;
const WINDOW: Duration = Duration::from_secs(10);
const MAX_LINE_CHARACTERS: usize = 500;

/// For what a guest cannot cause at will.
pub fn say(message: impl Display) {
    let mut line = String::from("tosavk-vhost: ");
    for character in message.to_string().chars().take(MAX_LINE_CHARACTERS) {
        match character {
            ' '..='~' => line.push(character),
            _ => line.extend(character.escape_default()),
        }
    }
    line.push('\n');
    // A log that cannot be written is no reason to fail the guest.
    _ = io::stderr().write_all(line.as_bytes());
}

pub struct BoundedLog {
    window_start: Instant,
    lines: u32,
    dropped: u64,
}

impl BoundedLog {
    pub fn new() -> Self {
        Self { window_start: Instant::now(), lines: 0, dropped: 0 }
    }

    pub fn say(&mut self, message: impl Display) {
        if self.window_start.elapsed() >= WINDOW {
            *self = Self::new();
        }
        if self.lines < LINES_IN_WINDOW {
            self.lines += 1;
            say(message);
        } else {
            self.dropped += 1;
        }
    }
}

impl Drop for BoundedLog {
    fn drop(&mut self) {
        if self.dropped != 0 {
            say(format_args!("{} more lines were left out", self.dropped));
        }
    }
}
