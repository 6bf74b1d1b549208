//! Small corpora of drawn faces and of noise.

use fer_audit::audit::demo::{Style, draw};
use fer_audit::data::corpus::lock;
use fer_audit::data::picture::Picture;
use fer_audit::data::suite::Suite;
use fer_audit::record::emotion::Emotion;
use fer_audit::record::manifest::Manifest;
use rand::Rng;

use crate::support::Sandbox;

pub const RECIPE: &str = "name = \"quick\"\nkind = \"recipe\"\nbackbone = \"small\"\nweights = \"random\"\nsize = 32\nepochs = 3\nlearning_rate = 0.05\nbatch_size = 16\nseeds = 1\n";
pub const CERTIFY: &str = "certify --candidate quick.toml --device cpu";

/// Compares a text with its file in `snapshots/`.
#[macro_export]
macro_rules! snapshot {
    ($name:expr, $text:expr) => {
        insta::with_settings!({snapshot_path => "../../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!($name, $text);
        })
    };
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2013);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn pgm(picture: &Picture) -> Vec<u8> {
    [
        format!("P5\n{} {}\n255\n", picture.width, picture.height).as_bytes(),
        &picture.pixels,
    ]
    .concat()
}

/// An image that is like no other name's.
pub fn noise(name: &str) -> Vec<u8> {
    let mut pixels = vec![0; 256];
    fer_audit::util::random::stream(name, &[]).fill_bytes(&mut pixels);
    pgm(&Picture {
        width: 16,
        height: 16,
        channels: 1,
        pixels,
    })
}

/// A suite's entry for the corpus in the folder of that name.
pub fn entry(name: &str, layout: &str, more: &str) -> String {
    format!(
        "\n[[corpus]]\nname = \"{name}\"\nroot = \"{name}\"\nlayout = \"{layout}\"\nsetting = \"lab\"\nframing = \"cropped\"\n{more}\n"
    )
}

impl Sandbox {
    /// A suite of one corpus, `a`.
    pub fn suite_of(&self, layout: &str, more: &str) {
        self.write(
            "fer-audit.toml",
            format!("name = \"test\"\n{}", entry("a", layout, more)),
        );
    }

    pub fn images<'a>(&self, paths: impl IntoIterator<Item = &'a str>) {
        paths
            .into_iter()
            .for_each(|path| self.write(path, noise(path)));
    }

    pub fn manifest(&self, name: &str) -> Manifest {
        Manifest::parse(self.read(&format!("manifests/{name}.jsonl")).as_bytes()).unwrap()
    }

    /// Corpora named a, b, c and so on, each of its own people in one of the demo's styles, and `quick.toml`.
    pub fn drawn(styles: &[usize], people: u32) -> Self {
        let (sandbox, mut suite) = (
            Self::new(),
            "name = \"test\"\nbaseline = \"quick.toml\"\n".to_owned(),
        );
        for ((name, &style), first) in ('a'..).zip(styles).zip((0..).step_by(1000)) {
            let corpus = entry(
                &name.to_string(),
                "pattern",
                "pattern = \"{subject}_{label}.pgm\"",
            );
            suite += &corpus.replace("\"lab\"", &format!("\"{}\"", Style::ALL[style].setting));
            for (person, emotion) in (first..first + people)
                .flat_map(|person| Emotion::ALL.map(|emotion| (person, emotion)))
            {
                sandbox.write(
                    &format!("{name}/p{person}_{emotion}.pgm"),
                    pgm(&draw(&Style::ALL[style], person, emotion)),
                );
            }
        }
        sandbox.write("fer-audit.toml", suite);
        sandbox.write("quick.toml", RECIPE);
        sandbox
    }
}

/// Audits `it.toml` into `audits/it`.
pub const AUDIT: &str = "certify --candidate it.toml --device cpu";

/// A test image, and the PNG that a candidate is shown of it.
pub struct Shot {
    pub corpus: String,
    pub path: String,
    pub label: Emotion,
    pub png: Vec<u8>,
}

/// Another class than `label`, if `wrong`.
pub fn unless(wrong: bool, label: Emotion) -> Emotion {
    Emotion::ALL[(label.index() + usize::from(wrong)) % 7]
}

impl Sandbox {
    /// Corpora of noise named a, b and so on, each with one of `keys`. Each person shows every class.
    pub fn noisy(people: u32, keys: &[&str]) -> Self {
        let (sandbox, mut suite) = (Self::new(), "name = \"test\"\n".to_owned());
        for (name, keys) in ('a'..).zip(keys) {
            suite += &entry(
                &name.to_string(),
                "pattern",
                &format!("pattern = \"{{subject}}_{{side}}_{{label}}.pgm\"\n{keys}"),
            );
            for person in 0..people {
                let side = if person % 2 == 0 { "left" } else { "right" };
                let paths =
                    Emotion::ALL.map(|class| format!("{name}/p{person:03}_{side}_{class}.pgm"));
                sandbox.images(paths.iter().map(String::as_str));
            }
        }
        sandbox.write("fer-audit.toml", suite);
        sandbox
    }

    /// Two corpora that are targets only, and may be uploaded.
    pub fn targets(people: u32) -> Self {
        Self::noisy(people, &["split = \"test\"\nupload = true"; 2])
    }

    /// The test images, in the order of an audit's rows.
    pub fn shots(&self) -> Vec<Shot> {
        let corpora = lock::open(
            &Suite::load(&self.path("fer-audit.toml")).unwrap(),
            lock::Mode::Update,
        )
        .unwrap();
        let shots = corpora.iter().flat_map(|corpus| {
            corpus.manifest.tests().map(|entry| Shot {
                corpus: corpus.name().into(),
                path: entry.path.clone(),
                label: entry.label,
                png: corpus.picture(entry).unwrap().png(),
            })
        });
        shots.collect()
    }

    pub fn candidate(&self, kind: &str, keys: &str) {
        self.write(
            "it.toml",
            format!("name = \"it\"\nkind = \"{kind}\"\n{keys}\n"),
        );
    }

    /// Makes `it.toml` a recorded candidate, with the answer that `script` gives for each test image, by its path.
    pub fn record(&self, script: impl Fn(usize, &Shot) -> String) {
        let shots = self.shots();
        let rows = shots
            .iter()
            .enumerate()
            .map(|(n, shot)| match script(n, shot).as_str() {
                "no_face" => format!("{},{},no_face,\n", shot.corpus, shot.path),
                label => format!("{},{},ok,{label}\n", shot.corpus, shot.path),
            });
        self.write(
            "it.csv",
            "corpus,path,status,predicted\n".to_owned() + &rows.collect::<String>(),
        );
        self.candidate("recorded", "predictions = \"it.csv\"\ntrained_on = []");
    }

    pub fn report(&self) -> serde_json::Value {
        self.json("audits/it/report.json")
    }

    /// The status and the class of each answer of the audit.
    pub fn answers(&self) -> Vec<String> {
        let rows = self.read("audits/it/predictions.csv");
        rows.lines()
            .skip(1)
            .map(|row| {
                row.split(',')
                    .skip(5)
                    .take(2)
                    .collect::<Vec<_>>()
                    .join(" ")
                    .trim()
                    .into()
            })
            .collect()
    }

    /// All that is in the files below a folder.
    pub fn contents(&self, folder: &str) -> String {
        let files = walkdir::WalkDir::new(self.path(folder))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned())
            .collect()
    }
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 60, "it never came about");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
