//! The command line of tosavk-guest.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use argh::FromArgs;
use tosavk_guest::{Array, Device, Error, Model, Result};

/// Runs a TOSA model on the host's GPU, from inside a virtual machine. Needs root and one free huge page.
#[derive(FromArgs)]
#[argh(example = "{command_name} model.tosa -i images.npy -o results")]
struct Arguments {
    /// a .tosa file, with its .safetensors file beside it if it is split
    #[argh(positional)]
    model: PathBuf,
    /// a .npy file for each input, in graph order or as NAME=FILE
    #[argh(option, short = 'i')]
    input: Vec<String>,
    /// write output_0.npy and so on into this folder
    #[argh(option, short = 'o')]
    output: Option<PathBuf>,
    /// give up on a run after this many seconds
    #[argh(option, from_str_fn(seconds))]
    timeout: Option<Duration>,
    /// run this many times, and give the last results and the median time (1)
    #[argh(option, default = "std::num::NonZeroU32::MIN")]
    repeat: std::num::NonZeroU32,
    /// the device's PCI address, such as 0000:00:01.0; by default the first there is
    #[argh(option)]
    pci: Option<String>,
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("not a positive number of seconds".into())
}

/// In graph order. Files without a name fill the places that are left.
fn input_paths<'a>(model: &Model, given: &'a [String]) -> Result<Vec<&'a str>> {
    let mut paths = vec![None; model.inputs().len()];
    let mut unnamed = Vec::new();
    for argument in given {
        let after_name = |name: &str| argument.strip_prefix(name)?.strip_prefix('=');
        match model
            .inputs()
            .iter()
            .enumerate()
            .find_map(|(index, input)| Some((index, after_name(&input.name)?)))
        {
            Some((index, path)) if paths[index].is_none() => paths[index] = Some(path),
            Some((index, _)) => {
                return Err(Error::new(format!("input {}, is given twice", model.inputs()[index])));
            }
            None => unnamed.push(argument.as_str()),
        }
    }
    if given.len() > paths.len() {
        return Err(Error::new(format!("the model takes {} inputs, not {}", paths.len(), given.len())));
    }
    let mut unnamed = unnamed.into_iter();
    let fill = |(path, input): (Option<&'a str>, _)| {
        path.or_else(|| unnamed.next()).ok_or_else(|| Error::new(format!("input {input}, is missing")))
    };
    paths.into_iter().zip(model.inputs()).map(fill).collect()
}

/// Refuses one that is also in `read`, under any name.
fn output_paths(model: &Model, folder: &Path, read: &[&Path]) -> Result<Vec<PathBuf>> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let checked = |index| {
        let path = folder.join(format!("output_{index}.npy"));
        match identity(&path) {
            Some(own) if read.iter().any(|other| identity(other) == Some(own)) => {
                Err(Error::new(format!("cannot write {path:?}: this command reads it")))
            }
            _ => Ok(path),
        }
    };
    (0..model.outputs().len()).map(checked).collect()
}

fn run(arguments: &Arguments) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let sources = input_paths(&model, &arguments.input)?;
    let inputs = sources.iter().map(Array::read).collect::<Result<Vec<_>>>()?;
    let read: Vec<_> = sources.iter().map(Path::new).chain([arguments.model.as_path()]).collect();
    let targets = arguments.output.as_ref().map(|folder| output_paths(&model, folder, &read)).transpose()?;
    let device = Device::open(arguments.pci.as_deref())?;
    let mut session = device.load(&model)?;
    let (mut outputs, mut times) = (Vec::new(), Vec::new());
    for _ in 0..arguments.repeat.get() {
        let start = Instant::now();
        outputs = session.run(&inputs, arguments.timeout)?;
        times.push(start.elapsed());
    }

    if let Some((folder, paths)) = arguments.output.as_ref().zip(targets) {
        fs::create_dir_all(folder).map_err(|cause| Error::new(format!("cannot make {folder:?}: {cause}")))?;
        for (array, path) in outputs.iter().zip(paths) {
            array.write(path)?;
        }
    }
    for (index, output) in model.outputs().iter().enumerate() {
        println!("output {index}: {output}");
    }
    times.sort();
    println!("a run took {:.2?}, with its copies", times[times.len() / 2]);
    Ok(())
}

fn main() -> ExitCode {
    match run(&argh::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tosavk-guest: error: {error}");
            ExitCode::FAILURE
        }
    }
}
