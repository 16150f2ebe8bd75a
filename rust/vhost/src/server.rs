//! The daemon's life: its socket, its one connection, and its end.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use vhost::vhost_user::{BackendReqHandler, Error};

use crate::control::Control;
use crate::engine::Engine;
use crate::flags::Flags;
use crate::keeper::Keeper;
use crate::{log, process, sandbox};

const METRICS_PERIOD: Duration = Duration::from_secs(1);
/// A run counts as device time until its end is seen, so the daemon looks if the guest does not.
const PENDING_RUN_PERIOD: Duration = Duration::from_millis(1);

/// Can be read once the daemon has been told to stop.
fn stop_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGTERM, SIGINT] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

struct MetricsFile {
    keeper: Keeper,
    is_wanted: bool,
    text: String,
    checked: Instant,
}

impl MetricsFile {
    fn write(&mut self, engine: &Engine) -> io::Result<()> {
        self.checked = Instant::now();
        let earlier = std::mem::replace(&mut self.text, engine.metrics());
        if earlier == self.text { Ok(()) } else { self.keeper.report(&self.text) }
    }

    /// Gives how long the daemon may sleep.
    fn keep_current(&mut self, control: &Control) -> Option<Duration> {
        if !self.is_wanted {
            return None;
        }
        if self.checked.elapsed() >= METRICS_PERIOD {
            self.write(&control.engine).unwrap_or_else(log::say);
        }
        let is_running = !control.is_paused() && control.engine.usage().pending_runs != 0;
        Some(if is_running { PENDING_RUN_PERIOD } else { METRICS_PERIOD })
    }
}

/// Returns once the monitor has gone or a signal has come, with all work stopped and all memory freed.
pub fn serve(flags: &Flags) -> io::Result<()> {
    let stop = stop_signals()?;
    // Both before the driver starts its threads.
    let (listener, keeper) = Keeper::start(flags)?;
    sandbox::confine(flags, &keeper.scratch)?;
    let engine = Engine::open(flags)?;
    let mut metrics = MetricsFile {
        keeper,
        is_wanted: flags.metrics.is_some(),
        text: String::new(),
        checked: Instant::now(),
    };
    metrics.write(&engine)?;
    let device = engine.backend().device_name().unwrap_or_default();
    log::say(format_args!("serving {device} at {:?}", flags.socket));

    let connection = loop {
        match process::wait_to_read([Some(stop.as_raw_fd()), Some(listener.as_raw_fd())], None)? {
            [true, _] => return Ok(()),
            [_, true] => break listener.accept()?.0,
            _ => {}
        }
    };
    // A second monitor is now refused, where it would otherwise wait for ever.
    drop(listener);
    engine.give_way_to([stop.as_raw_fd(), connection.as_raw_fd()]);

    let control = Arc::new(Mutex::new(Control::new(engine)));
    let outcome = converse(connection, &control, stop.as_raw_fd(), &mut metrics);
    let engine = &mut control.lock().expect("there is one thread").engine;
    engine.release_all();
    metrics.write(engine)?;
    outcome.map(|cause| log::say(format_args!("stopped: {cause}")))
}

/// Gives why it ended.
fn converse(
    connection: UnixStream,
    shared: &Arc<Mutex<Control>>,
    stop: RawFd,
    metrics: &mut MetricsFile,
) -> io::Result<&'static str> {
    let socket = connection.as_raw_fd();
    let mut monitor = BackendReqHandler::from_stream(connection, shared.clone());
    // The ring is left alone without cause: a guest's driver that has crashed no longer owns that memory.
    let mut may_have_work = false;
    loop {
        let mut control = shared.lock().expect("there is one thread");
        let has_more = may_have_work && control.serve();
        let sleep = metrics.keep_current(&control);
        let sleep = if has_more { Some(Duration::ZERO) } else { sleep };
        let [stopped, has_message, kicked] =
            process::wait_to_read([Some(stop), Some(socket), control.kick()], sleep)?;
        if stopped {
            return Ok("a signal came");
        }
        if kicked {
            control.take_kick();
        }
        may_have_work = has_more || kicked || has_message;
        drop(control);
        match if has_message { monitor.handle_request() } else { Ok(()) } {
            Ok(()) | Err(Error::SocketRetry(_)) => {}
            Err(Error::Disconnected | Error::SocketBroken(_)) => return Ok("the monitor has gone"),
            Err(cause) => return Err(io::Error::other(format!("a message of the monitor failed: {cause}"))),
        }
    }
}
