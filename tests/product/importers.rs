//! Each published layout, on generated folders with its quirks. The licensed corpora themselves are not here.

use fer_audit::record::emotion::Emotion::{self, *};
use fer_audit::record::manifest::{Manifest, Split};

use crate::fixtures::noise;
use crate::snapshot;
use crate::support::Sandbox;

/// A download in the folder `a`.
pub struct Download(pub Sandbox);

impl Download {
    pub fn new() -> Self {
        let download = Self(Sandbox::new());
        ["__MACOSX/._x.jpg", ".DS_Store", "Thumbs.db"]
            .into_iter()
            .for_each(|litter| download.file(litter, ""));
        download
    }

    pub fn file(&self, path: &str, contents: impl AsRef<[u8]>) {
        self.0.write(&format!("a/{path}"), contents);
    }

    pub fn image(&self, path: &str) {
        self.file(path, noise(path));
    }

    /// Goes from the folder to a manifest as a user does, and checks that the ledger sums.
    #[track_caller]
    pub fn import(&self, release: &str) -> Manifest {
        self.0.run("init a").exits(0).says(release);
        self.0.run("lock").exits(0);
        let suite = self.0.read("fer-audit.toml");
        let manifest = self.0.manifest(
            suite
                .split("[[corpus]]\nname = \"")
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap(),
        );
        let left = &manifest.ledger;
        assert_eq!(
            left.found,
            manifest.entries.len()
                + left.other_class
                + left.stray
                + left.conflicting_labels
                + left.missing
                + left.unreadable
        );
        std::fs::remove_file(self.0.path("fer-audit.toml")).unwrap();
        manifest
    }
}

fn classes(manifest: &Manifest) -> [usize; 7] {
    Emotion::ALL.map(|class| {
        manifest
            .entries
            .iter()
            .filter(|entry| entry.label == class)
            .count()
    })
}

fn sides(manifest: &Manifest) -> [usize; 3] {
    [Split::Train, Split::Validation, Split::Test].map(|split| {
        manifest
            .entries
            .iter()
            .filter(|entry| entry.split == split)
            .count()
    })
}

fn people(manifest: &Manifest) -> usize {
    manifest
        .entries
        .iter()
        .map(|entry| &entry.facts.person)
        .collect::<std::collections::BTreeSet<_>>()
        .len()
}

/// Numbers from 0, each with the name of its class, where the classes have these sizes.
fn numbered<T: Copy, const N: usize>(
    names: [T; N],
    sizes: [usize; N],
) -> impl Iterator<Item = (usize, T)> {
    names
        .into_iter()
        .zip(sizes)
        .flat_map(|(name, size)| std::iter::repeat_n(name, size))
        .enumerate()
}

/// Checks the sizes of the sides against the paper's Table III, under the paper's way of splitting.
#[track_caller]
fn splits_as_in_the_paper(download: &Download, layout: &str) {
    download.0.suite_of(layout, "");
    download.0.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\nsplits = \"paper\"",
    );
    download.0.run("lock").exits(0);
    let table = std::fs::read_to_string(crate::support::repository("benchmarks/paper/corpora.csv"))
        .unwrap();
    let row = table
        .lines()
        .find(|row| row.starts_with(&format!("{layout},")))
        .unwrap();
    let wanted: Vec<usize> = row
        .split(',')
        .skip(3)
        .take(3)
        .map(|count| count.parse().unwrap())
        .collect();
    assert_eq!(sides(&download.0.manifest("a"))[..], wanted);
    std::fs::remove_file(download.0.path("fer-audit.toml")).unwrap();
}

#[test]
fn jaffe() {
    let download = Download::new();
    for (number, code) in numbered(
        ["AN", "DI", "FE", "HA", "SA", "SU", "NE"],
        [30, 29, 32, 31, 31, 30, 30],
    ) {
        let person = ["KA", "KL", "KM", "KR", "MK", "NA", "NM", "TM", "UY", "YM"][number % 10];
        download.image(&format!(
            "jaffedbase/jaffedbase/{person}.{code}{}.{number}.tiff",
            number / 10 % 5 + 1
        ));
    }
    download.image("converted/KA-AN1.jpg");
    let manifest = download.import("JAFFE");
    assert_eq!(
        (classes(&manifest), people(&manifest), manifest.ledger.stray),
        ([30, 29, 32, 31, 31, 30, 30], 10, 1)
    );
    assert!(
        manifest
            .entries
            .iter()
            .all(|entry| entry.path.ends_with(".tiff"))
    );
    splits_as_in_the_paper(&download, "jaffe");
}

#[test]
fn kdef() {
    let download = Download::new();
    for folder in ["AF", "AM", "BF", "BM"]
        .into_iter()
        .flat_map(|start| (1..=35).map(move |number| format!("{start}{number:02}")))
    {
        for shot in [
            "AFS", "ANS", "DIS", "HAS", "NES", "SAS", "SUS", "AFFL", "SAHR",
        ] {
            download.image(&format!("KDEF_and_AKDEF/KDEF/{folder}/{folder}{shot}.JPG"));
        }
    }
    ["AKDEF/FHAS.JPG", "KDEF/AF31/AF31V.JPG"]
        .into_iter()
        .for_each(|path| download.image(&format!("KDEF_and_AKDEF/{path}")));
    let manifest = download.import("KDEF");
    assert_eq!((classes(&manifest), people(&manifest)), ([140; 7], 70));
    assert_eq!(
        manifest
            .find("KDEF_and_AKDEF/KDEF/AF01/AF01AFS.JPG")
            .unwrap()
            .label,
        Fear
    );
    splits_as_in_the_paper(&download, "kdef");
}

#[test]
fn ckplus_and_its_repacks() {
    let (download, repack) = (Download::new(), Download::new());
    let folders = [
        "anger", "contempt", "disgust", "fear", "happy", "sadness", "surprise",
    ];
    // The last five people have no labelled sequence.
    for (number, label) in numbered([1, 2, 3, 4, 5, 6, 7, 0], [45, 18, 59, 25, 69, 28, 83, 266]) {
        let (person, sequence) = (
            if label == 0 {
                number % 123
            } else {
                number % 118
            },
            number + 1,
        );
        let stem = |frame: usize| format!("S{person:03}_{sequence:03}_{frame:08}");
        [1, 9, 10].into_iter().for_each(|frame| {
            download.image(&format!(
                "extended-cohn-kanade-images/S{person:03}/{sequence:03}/{}.png",
                stem(frame)
            ))
        });
        if label > 0 {
            download.file(
                &format!(
                    "Emotion_labels/Emotion/S{person:03}/{sequence:03}/{}_emotion.txt",
                    stem(10)
                ),
                format!("   {label}.0000000e+00\r\n"),
            );
            (8..=10).for_each(|frame| {
                repack.image(&format!("CK+48/{}/{}.png", folders[label - 1], stem(frame)))
            });
        }
    }
    let manifest = download.import("CK+");
    assert_eq!(
        (
            classes(&manifest),
            people(&manifest),
            manifest.ledger.other_class
        ),
        ([45, 59, 25, 69, 28, 83, 123], 123, 18)
    );
    assert!(
        manifest
            .entries
            .iter()
            .all(|entry| entry.path.ends_with(if entry.label == Neutral {
                "01.png"
            } else {
                "10.png"
            }))
    );
    splits_as_in_the_paper(&download, "ckplus");
    assert_eq!(
        classes(&repack.import("CK+48")),
        [45, 59, 25, 69, 28, 83, 0]
    );

    let table = Download::new();
    table.file(
        "ckextended.csv",
        pixel_table(
            "emotion,pixels,Usage",
            &[
                (1, "Training"),
                (6, "PublicTest"),
                (7, "Training"),
                (0, "PrivateTest"),
            ],
        ),
    );
    assert_eq!(classes(&table.import("ckextended")), [1, 1, 0, 0, 0, 0, 1]);
    std::fs::rename(
        table.0.path("a/ckextended.csv"),
        table.0.path("a/fer2013.csv"),
    )
    .unwrap();
    table
        .0
        .run("init a")
        .exits(2)
        .says("row 4")
        .says("ckextended.csv");
}

#[test]
fn oulu_casia() {
    let download = Download::new();
    for (person, class) in (1..=80).flat_map(|person| {
        [
            "Anger",
            "Disgust",
            "Fear",
            "Happiness",
            "Sadness",
            "Surprise",
        ]
        .map(|class| (person, class))
    }) {
        let others = [
            "OriginalImg/NI/Strong",
            "OriginalImg/VL/Dark",
            "PreprocImg/VL/Strong",
        ]
        .map(|set| (set, "020"));
        for (set, frame) in ["000", "009", "010"]
            .map(|frame| ("OriginalImg/VL/Strong", frame))
            .into_iter()
            .chain(others)
        {
            download.image(&format!("{set}/P{person:03}/{class}/{frame}.jpeg"));
        }
    }
    let manifest = download.import("Oulu-CASIA");
    assert_eq!((classes(&manifest), people(&manifest)), ([80; 7], 80));
    assert!(
        manifest
            .entries
            .iter()
            .all(|entry| entry.path.ends_with(if entry.label == Neutral {
                "000.jpeg"
            } else {
                "010.jpeg"
            }))
    );
    splits_as_in_the_paper(&download, "oulu-casia");
}

#[test]
fn iaslab() {
    let download = Download::new();
    for (person, state) in (1..=4).flat_map(|person| {
        [
            "ang", "disg", "fear", "hap", "sad", "surp", "neut", "calm", "afr",
        ]
        .map(|state| (person, state))
    }) {
        for arrangement in [
            format!("by identity/F{person}"),
            format!("by emotion/{state}"),
        ] {
            download.image(&format!(
                "IASLab Set_FOR DISTRIBUTION/IASLab Face Set 400X600 {arrangement}/F{person}{state}_c_st.jpg"
            ));
        }
    }
    let manifest = download.import("IASLab");
    assert_eq!(
        (
            classes(&manifest),
            people(&manifest),
            manifest.ledger.other_class,
            manifest.ledger.stray
        ),
        ([4; 7], 4, 4, 4)
    );
    download.0.suite_of("iaslab", "labels = { afr = \"fear\" }");
    download.0.run("lock").exits(0);
    assert_eq!(classes(&download.0.manifest("a"))[Fear.index()], 8);
}

#[test]
fn emotionet() {
    let download = Download::new();
    let mut sheet = "url,original,angrily_disgusted,angrily_surprised,angry,appalled,awed,disgusted,fearful,fearfully_angry,fearfully_surprised,happily_disgusted,happily_surprised,happy,sad,sadly_angry,sadly_disgusted,surprised\n".to_owned();
    for (number, column) in numbered([4, 7, 8, 13, 14, 17, 12], [68, 61, 49, 761, 134, 69, 30]) {
        let marks: String = (2..18)
            .map(|other| if other == column { ",1" } else { ",0" })
            .collect();
        sheet += &format!(
            "'http://example.org/N_1/N_1_{number:05}.jpg',http://example.org/a.jpg{marks}\n"
        );
        match number {
            0 => {}
            1 => download.file("images/N_1_00001.jpg", "<html>gone</html>"),
            _ => download.image(&format!("images/N_1/N_1_{number:05}.jpg")),
        }
    }
    download.file("URLsWithEmotionCat_aws.csv", sheet);
    download.file("URLsWithEmotionCat_aws.xlsx", "locked with a password");
    let manifest = download.import("EmotioNet");
    assert_eq!(
        (
            classes(&manifest),
            manifest.ledger.missing,
            manifest.ledger.unreadable
        ),
        ([66, 61, 49, 761, 134, 69, 0], 1, 1)
    );
    splits_as_in_the_paper(&download, "emotionet");
}

#[test]
fn sfew() {
    let download = Download::new();
    download.file("SFEW 2.0/Train/Train_Aligned_Faces.zip", "");
    download.0.run("init a").exits(2).says("still packed");
    let folders = [
        "Angry", "Disgust", "Fear", "Happy", "Sad", "Surprise", "Neutral",
    ];
    for (variants, sizes) in [
        (
            ["Train", "Train/Train_Aligned_Faces"],
            [178, 54, 81, 198, 172, 96, 150],
        ),
        (
            ["Val", "Val/Val_Aligned_Faces_new/Val_Aligned_Faces"],
            [77, 23, 47, 73, 73, 57, 86],
        ),
    ] {
        for ((number, class), variant) in
            numbered(folders, sizes).flat_map(|image| variants.map(|variant| (image, variant)))
        {
            download.image(&format!(
                "SFEW 2.0/{variant}/{class}/Some_Film{}_{number:09}_00000012.png",
                number % 40
            ));
        }
    }
    download.image("SFEW 2.0/Test/Film_000000001_00000001.png");
    let manifest = download.import("whole frames");
    assert_eq!(
        manifest.entries[0].facts.video.as_deref(),
        Some("Some_Film0")
    );
    assert!(
        manifest
            .entries
            .iter()
            .all(|entry| !entry.path.contains("Aligned"))
    );
    splits_as_in_the_paper(&download, "sfew");
}

#[test]
fn raf_db_and_its_repack() {
    let (download, repack, mut list) = (Download::new(), Download::new(), String::new());
    let train = numbered(
        [1, 2, 3, 4, 5, 6, 7],
        [1290, 281, 717, 4772, 1982, 705, 2524],
    )
    .map(|(number, label)| (format!("train_{number:05}"), label));
    let test = numbered([1, 2, 3, 4, 5, 6, 7], [329, 74, 160, 1185, 478, 162, 680])
        .map(|(number, label)| (format!("test_{number:04}"), label));
    for (index, (stem, label)) in train.chain(test).enumerate() {
        list += &format!("{stem}.jpg {label}\r\n");
        download.image(&format!("basic/Image/original/{stem}.jpg"));
        if index % 100 == 0 {
            download.image(&format!("basic/Image/aligned/{stem}_aligned.jpg"));
            repack.image(&format!(
                "DATASET/{}/{label}/{stem}_aligned.jpg",
                stem.split('_').next().unwrap()
            ));
        }
    }
    download.file("basic/EmoLabel/list_patition_label.txt", &list);
    download.file(
        "compound/EmoLabel/list_patition_label.txt",
        "train_00000.jpg 11\n",
    );
    download.file(
        "basic/Annotation/boundingbox/train_00000_boundingbox.txt",
        "1.2 2.0 12.6 14.0 \n",
    );
    let manifest = download.import("original images");
    assert_eq!(classes(&manifest), [867, 877, 355, 5957, 2460, 1619, 3204]);
    assert_eq!(
        manifest
            .find("basic/Image/original/train_00000.jpg")
            .unwrap()
            .facts
            .face,
        Some([1, 2, 13, 14])
    );
    splits_as_in_the_paper(&download, "raf-db");
    assert_eq!(
        repack
            .import("repacked")
            .find("DATASET/train/1/train_00000_aligned.jpg")
            .unwrap()
            .label,
        Surprise
    );
    for label in [0, 11] {
        download.file(
            "basic/EmoLabel/list_patition_label.txt",
            format!("train_00000.jpg {label}\n"),
        );
        download
            .0
            .run("init a")
            .exits(2)
            .says("row 1")
            .says("from 1 to 7");
    }
}

#[test]
fn aff_wild2() {
    let download = Download::new();
    for (set, stem, images) in [
        ("Train_Set", "video1_left", "cropped_aligned"),
        ("Train_Set", "video1_right", "cropped_aligned"),
        ("Train_Set", "7-30-1280x720", "cropped_aligned_new_50_vids"),
        ("Validation_Set", "345", "cropped_aligned"),
    ] {
        // Frames 1, 31, 61, 91 and 121 are taken: anger, unlabelled, happiness, other, and a face with no image.
        let labels: String = (0..125)
            .map(|frame| {
                format!(
                    "{}\r\n",
                    if frame % 30 == 0 {
                        [1, -1, 4, 7, 5][frame / 30]
                    } else {
                        0
                    }
                )
            })
            .collect();
        download.file(
            &format!("6th ABAW Annotations/EXPR_Recognition_Challenge/{set}/{stem}.txt"),
            format!("Neutral,Anger,Disgust,Fear,Happiness,Sadness,Surprise,Other\r\n{labels}"),
        );
        download.file(
            &format!("6th ABAW Annotations/VA_Estimation_Challenge/{set}/{stem}.txt"),
            "valence,arousal\n0.1,0.2\n",
        );
        [1, 2, 31, 60, 61, 91, 122]
            .into_iter()
            .for_each(|frame| download.image(&format!("{images}/{stem}/{frame:05}.jpg")));
    }
    let manifest = download.import("eight classes");
    assert_eq!(
        (
            classes(&manifest),
            manifest.ledger.other_class,
            manifest.ledger.missing,
            sides(&manifest)
        ),
        ([4, 0, 0, 4, 0, 0, 0], 8, 4, [4, 2, 2])
    );
    assert_eq!(
        manifest
            .find("cropped_aligned/video1_right/00061.jpg")
            .unwrap()
            .facts
            .video
            .as_deref(),
        Some("video1")
    );
}

fn pixel_table(header: &str, rows: &[(usize, &str)]) -> String {
    let row = |(index, (label, usage)): (usize, &(usize, &str))| {
        let pixels = format!("{} {}{}", index % 256, index / 256, " 7".repeat(2302));
        if header.ends_with("pixels") {
            format!("{label},{usage},{pixels}\n")
        } else {
            format!("{label},{pixels},{usage}\n")
        }
    };
    format!(
        "{header}\n{}",
        rows.iter().enumerate().map(row).collect::<String>()
    )
}

#[test]
fn fer2013_in_each_release_and_ferplus() {
    let rows: Vec<_> = (0..7)
        .map(|label| (label, ["Training", "PublicTest", "PrivateTest"][label % 3]))
        .collect();
    let (download, icml, folders) = (Download::new(), Download::new(), Download::new());
    download.file(
        "fer2013/fer2013.csv",
        pixel_table("emotion,pixels,Usage", &rows),
    );
    icml.file(
        "icml_face_data.csv",
        pixel_table("emotion, Usage, pixels", &rows),
    );
    icml.file("test.csv", "pixels\n1 2 3\n");
    for manifest in [
        download.import("CSV of pixels"),
        icml.import("CSV of pixels"),
    ] {
        assert_eq!(
            (
                manifest
                    .entries
                    .iter()
                    .map(|entry| entry.label)
                    .collect::<Vec<_>>(),
                sides(&manifest)
            ),
            (Emotion::ALL.to_vec(), [3, 2, 2])
        );
    }
    [
        "train/neutral/Training_1.jpg",
        "test/sad/PublicTest_2.jpg",
        "test/surprise/PrivateTest_3.jpg",
        "test/angry/PrivateTest_4.jpg",
    ]
    .into_iter()
    .for_each(|path| folders.image(path));
    let manifest = folders.import("folders of images");
    assert_eq!(
        (classes(&manifest), sides(&manifest)),
        ([1, 0, 0, 0, 1, 1, 1], [1, 1, 2])
    );

    // A clear winner; one that wins once single votes are dropped; a third; then a tie, contempt, and no face.
    let votes = [
        "1,7,2,0,0,0,0,0,0,0",
        "4,1,1,1,1,2,0,0,0,0",
        "0,0,0,0,0,0,10,0,0,0",
        "5,5,0,0,0,0,0,0,0,0",
        "0,0,0,0,0,0,0,9,1,0",
        "0,0,0,0,0,0,0,0,0,10",
        "0,0,0,6,4,0,0,0,0,0",
    ];
    let votes: String = votes
        .iter()
        .map(|votes| format!("Training,,{votes}\n"))
        .collect();
    download.file(
        "fer2013new.csv",
        format!("Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n{votes}"),
    );
    assert_eq!(
        download
            .import("FER+")
            .entries
            .iter()
            .map(|entry| entry.label)
            .collect::<Vec<_>>(),
        [Happiness, Neutral, Fear, Sadness]
    );
}

fn npy(kind: &str, data: &[u8]) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00\x76\x00",
        format!(
            "{:117}\n",
            format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': (), }}")
        )
        .as_bytes(),
        data,
    ]
    .concat()
}

#[test]
fn affectnet_in_both_releases() {
    let (lists, arrays) = (Download::new(), Download::new());
    let row = |label: usize, name: &str| {
        format!(
            "12/{name}{label}.JPG,{},3,10,10,1.5;2.5,{label},-0.5,0.7\n",
            if label == 1 { "NULL" } else { "2" }
        )
    };
    let training: String = (0..=10).map(|label| row(label, "t")).collect();
    let header = "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression,valence,arousal";
    lists.file(
        "Manually_Annotated_file_lists/training.csv",
        format!("{header}\n{training}{}", row(3, "absent")),
    );
    lists.file("Manually_Annotated_file_lists/validation.csv", row(6, "v"));
    lists.image("Automatically_Annotated_Images/12/absent3.JPG");
    (0..=10)
        .map(|label| format!("t{label}"))
        .chain(["v6".into()])
        .for_each(|name| lists.image(&format!("Manually_Annotated_Images/12/{name}.JPG")));
    let manifest = lists.import("CSV release");
    let order = [
        Neutral, Happiness, Sadness, Surprise, Fear, Disgust, Anger, Anger,
    ];
    assert_eq!(
        manifest
            .entries
            .iter()
            .map(|entry| entry.label)
            .collect::<Vec<_>>(),
        order
    );
    assert_eq!(
        (
            manifest.entries[0].facts.face,
            manifest.entries[1].facts.face
        ),
        (Some([2, 3, 12, 13]), None)
    );
    assert_eq!(
        (
            manifest.ledger.other_class,
            manifest.ledger.missing,
            sides(&manifest)
        ),
        (4, 1, [5, 2, 1])
    );

    for (set, id, label) in (0..8)
        .map(|label| ("train", label, label))
        .chain([("val", 0, 6)])
    {
        arrays.image(&format!("{set}_set/images/{id}.jpg"));
        arrays.file(
            &format!("{set}_set/annotations/{id}_exp.npy"),
            if id % 2 == 0 {
                npy("<U1", &[b'0' + label, 0, 0, 0])
            } else {
                npy("<i8", &u64::from(label).to_le_bytes())
            },
        );
        arrays.file(
            &format!("{set}_set/annotations/{id}_val.npy"),
            npy("<U1", b"1\0\0\0"),
        );
    }
    assert_eq!(
        arrays
            .import("npy release")
            .entries
            .iter()
            .map(|entry| entry.label)
            .collect::<Vec<_>>(),
        order
    );
}

#[test]
#[ignore = "writes 330,000 files"]
fn the_two_largest_corpora_split_as_in_the_paper() {
    let (fer2013, affectnet) = (Download::new(), Download::new());
    let rows: Vec<_> = numbered(
        ["Training", "PublicTest", "PrivateTest"],
        [28_709, 3589, 3589],
    )
    .map(|(number, usage)| (number % 7, usage))
    .collect();
    fer2013.file("fer2013.csv", pixel_table("emotion,pixels,Usage", &rows));
    splits_as_in_the_paper(&fer2013, "fer2013");
    for (list, sizes) in [
        (
            "training",
            [74_874, 134_415, 25_459, 14_090, 6378, 3803, 24_882, 3750],
        ),
        ("validation", [500; 8]),
    ] {
        let row = |(number, label): (usize, usize)| {
            affectnet.image(&format!(
                "Manually_Annotated_Images/{}/{list}{number}.jpg",
                number % 500
            ));
            format!(
                "{}/{list}{number}.jpg,1,1,9,9,0,{label},0,0\n",
                number % 500
            )
        };
        affectnet.file(
            &format!("{list}.csv"),
            numbered([0, 1, 2, 3, 4, 5, 6, 7], sizes)
                .map(row)
                .collect::<String>(),
        );
    }
    splits_as_in_the_paper(&affectnet, "affectnet");
}

#[test]
fn gemep_says_when_ffmpeg_is_missing() {
    let download = Download::new();
    download.file("GEMEP_Coreset_Full Body/A01ang_x.avi", "");
    crate::support::finish(download.0.command("init a").env("PATH", ""))
        .exits(2)
        .says("`ffmpeg`, which is not on the PATH");
}

#[test]
#[ignore = "needs ffmpeg"]
fn gemep() {
    let download = Download::new();
    for (actor, code) in
        (1..=3).flat_map(|actor| ["ang", "dis", "des", "joy", "irr"].map(|code| (actor, code)))
    {
        let path = format!("a/GEMEP_Coreset_Full Body/A{actor:02}{code}_clip.avi");
        download.0.write(&path, "");
        let frames = "color=size=32x24:rate=25:duration=1,format=gray,geq=lum=N*10";
        crate::support::finish(
            std::process::Command::new("ffmpeg")
                .args(["-y", "-f", "lavfi", "-i", frames, "-c:v", "rawvideo"])
                .arg(download.0.path(&path)),
        )
        .exits(0);
    }
    let manifest = download.import("GEMEP");
    assert_eq!(
        (
            classes(&manifest),
            people(&manifest),
            manifest.ledger.other_class
        ),
        ([9, 9, 0, 9, 0, 0, 0], 3, 6)
    );
    for (entry, frame) in manifest.entries.iter().zip([0, 12, 24]) {
        assert!(entry.path.ends_with(&format!(".avi#{frame:05}")));
        assert_eq!(
            entry.pixels,
            fer_audit::data::picture::Picture {
                width: 32,
                height: 24,
                channels: 1,
                pixels: vec![frame * 10; 768]
            }
            .digest()
        );
    }
}

#[test]
fn init_proposes_layouts_for_a_users_own_folders() {
    let sandbox = Sandbox::new();
    let mut table = "id;picture;feeling\n".to_owned();
    for (number, class) in
        (0..12).flat_map(|number| ["sad", "smiling"].map(|class| (number, class)))
    {
        let paths = [
            format!("classes/train/{class}/{class}{number}.jpg"),
            format!("named/s{number}/left-{class}.png"),
            format!(
                "listed/images/Some_{}_{}.jpg",
                char::from(b'A' + number),
                class.len()
            ),
        ];
        sandbox.images(paths.iter().map(String::as_str));
        table += &format!("{number};{};{class}\n", &paths[2]["listed/images/".len()..]);
    }
    sandbox.write("listed/labels.csv", table);
    sandbox.run("init classes named listed").exits(0);
    snapshot!("init", sandbox.read("fer-audit.toml"));
    sandbox.run("lock").exits(0);
    assert_eq!(
        ["classes", "named", "listed"].map(|name| people(&sandbox.manifest(name))),
        [1, 12, 12]
    );
    sandbox.run("init named").exits(2).says("never replaced");
    sandbox
        .run("init manifests --suite other.toml")
        .exits(2)
        .says("no known corpus");

    sandbox.images(["taken/sad/Training_1.jpg", "taken/happy/Training_2.jpg"]);
    sandbox
        .run("init taken --suite taken.toml")
        .exits(0)
        .says("2 images");
    assert!(sandbox.read("taken.toml").contains("layout = \"folders\""));
}
