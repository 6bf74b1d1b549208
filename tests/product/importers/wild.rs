//! The corpora that were collected in the wild.

use fer_audit::internals::Emotion::{self, *};

use super::{Download, class_sizes, labels, numbered, pixel_table, split_sizes};

#[test]
fn emotionet() {
    let download = Download::new();
    let mut sheet = String::from(
        "url,original,angrily_disgusted,angrily_surprised,angry,appalled,awed,disgusted,fearful,\
         fearfully_angry,fearfully_surprised,happily_disgusted,happily_surprised,happy,sad,\
         sadly_angry,sadly_disgusted,surprised\n",
    );
    // The six basic emotions, and then a compound one.
    let marked_columns = [4, 7, 8, 13, 14, 17, 12];
    for (number, marked) in numbered(marked_columns, [68, 61, 49, 761, 134, 69, 30]) {
        let marks: String = (2..18)
            .map(|column| if column == marked { ",1" } else { ",0" })
            .collect();
        let name = format!("N_1_{number:05}.jpg");
        sheet += &format!("'http://example.org/N_1/{name}',http://example.org/a.jpg{marks}\n");
        // The first image was never downloaded, and the second is an error page.
        match number {
            0 => {}
            1 => download.file(&format!("images/{name}"), "<html>gone</html>"),
            _ => download.image(&format!("images/N_1/{name}")),
        }
    }
    download.file("URLsWithEmotionCat_aws.csv", sheet);
    download.file("URLsWithEmotionCat_aws.xlsx", "locked with a password");

    let manifest = download.import("EmotioNet");
    assert_eq!(class_sizes(&manifest), [66, 61, 49, 761, 134, 69, 0]);
    assert_eq!(manifest.ledger.missing, 1);
    assert_eq!(manifest.ledger.unreadable, 1);
    download.assert_splits_as_in_the_paper("emotionet");
}

#[test]
fn sfew() {
    let download = Download::new();
    download.file("SFEW 2.0/Train/Train_Aligned_Faces.zip", "");
    download.sandbox.run("init a").exits(2).says("still packed");

    let classes = [
        "Angry", "Disgust", "Fear", "Happy", "Sad", "Surprise", "Neutral",
    ];
    let fill = |folder: &str, sizes| {
        for (number, class) in numbered(classes, sizes) {
            let name = format!("Some_Film{}_{number:09}_00000012.png", number % 40);
            download.image(&format!("SFEW 2.0/{folder}/{class}/{name}"));
        }
    };
    let training = [178, 54, 81, 198, 172, 96, 150];
    let validation = [77, 23, 47, 73, 73, 57, 86];
    fill("Train", training);
    fill("Train/Train_Aligned_Faces", training);
    fill("Val", validation);
    fill("Val/Val_Aligned_Faces_new/Val_Aligned_Faces", validation);
    download.image("SFEW 2.0/Test/Film_000000001_00000001.png");

    let manifest = download.import("whole frames");
    let first = &manifest.entries[0];
    assert_eq!(first.facts.video.as_deref(), Some("Some_Film0"));
    for entry in &manifest.entries {
        assert!(!entry.path.contains("Aligned"));
    }
    download.assert_splits_as_in_the_paper("sfew");
}

#[test]
fn raf_db_and_its_repack() {
    const LABEL_FILE: &str = "basic/EmoLabel/list_patition_label.txt";
    let download = Download::new();
    let repack = Download::new();
    let numbers = [1, 2, 3, 4, 5, 6, 7];
    let train = numbered(numbers, [1290, 281, 717, 4772, 1982, 705, 2524])
        .map(|(number, label)| (format!("train_{number:05}"), label));
    let test = numbered(numbers, [329, 74, 160, 1185, 478, 162, 680])
        .map(|(number, label)| (format!("test_{number:04}"), label));
    let mut list = String::new();
    for (index, (stem, label)) in train.chain(test).enumerate() {
        list += &format!("{stem}.jpg {label}\r\n");
        download.image(&format!("basic/Image/original/{stem}.jpg"));
        if index % 100 == 0 {
            download.image(&format!("basic/Image/aligned/{stem}_aligned.jpg"));
            let split = stem.split('_').next().unwrap();
            repack.image(&format!("DATASET/{split}/{label}/{stem}_aligned.jpg"));
        }
    }
    download.file(LABEL_FILE, &list);
    download.file(
        "compound/EmoLabel/list_patition_label.txt",
        "train_00000.jpg 11\n",
    );
    download.file(
        "basic/Annotation/boundingbox/train_00000_boundingbox.txt",
        "1.2 2.0 12.6 14.0 \n",
    );

    let manifest = download.import("original images");
    assert_eq!(
        class_sizes(&manifest),
        [867, 877, 355, 5957, 2460, 1619, 3204]
    );
    let first = manifest.find("basic/Image/original/train_00000.jpg");
    assert_eq!(first.unwrap().facts.face, Some([1, 2, 13, 14]));
    download.assert_splits_as_in_the_paper("raf-db");

    let manifest = repack.import("repacked");
    let first = manifest.find("DATASET/train/1/train_00000_aligned.jpg");
    assert_eq!(first.unwrap().label, Surprise);

    for label in [0, 11] {
        download.file(LABEL_FILE, format!("train_00000.jpg {label}\n"));
        download
            .sandbox
            .run("init a")
            .exits(2)
            .says("row 1")
            .says("from 1 to 7");
    }
}

#[test]
fn aff_wild2() {
    // Frames 1, 31, 61, 91 and 121 are taken: anger, unlabelled, happiness, other, and a face with no image.
    let taken = [1, -1, 4, 7, 5];
    let mut annotations =
        String::from("Neutral,Anger,Disgust,Fear,Happiness,Sadness,Surprise,Other\r\n");
    for line in 0..125 {
        let label = if line % 30 == 0 { taken[line / 30] } else { 0 };
        annotations += &format!("{label}\r\n");
    }
    let download = Download::new();
    for (set, stem, images) in [
        ("Train_Set", "video1_left", "cropped_aligned"),
        ("Train_Set", "video1_right", "cropped_aligned"),
        ("Train_Set", "7-30-1280x720", "cropped_aligned_new_50_vids"),
        ("Validation_Set", "345", "cropped_aligned"),
    ] {
        let path_in = |track: &str| format!("6th ABAW Annotations/{track}/{set}/{stem}.txt");
        download.file(&path_in("EXPR_Recognition_Challenge"), &annotations);
        download.file(
            &path_in("VA_Estimation_Challenge"),
            "valence,arousal\n0.1,0.2\n",
        );
        for frame in [1, 2, 31, 60, 61, 91, 122] {
            download.image(&format!("{images}/{stem}/{frame:05}.jpg"));
        }
    }

    let manifest = download.import("eight classes");
    assert_eq!(class_sizes(&manifest), [4, 0, 0, 4, 0, 0, 0]);
    assert_eq!(manifest.ledger.other_class, 8);
    assert_eq!(manifest.ledger.missing, 4);
    assert_eq!(split_sizes(&manifest), [4, 2, 2]);
    let frame = manifest.find("cropped_aligned/video1_right/00061.jpg");
    assert_eq!(frame.unwrap().facts.video.as_deref(), Some("video1"));
}

const USAGES: [&str; 3] = ["Training", "PublicTest", "PrivateTest"];

#[test]
fn fer2013_as_tables_and_ferplus() {
    let rows: Vec<_> = (0..7).map(|label| (label, USAGES[label % 3])).collect();
    let original = Download::new();
    original.file(
        "fer2013/fer2013.csv",
        pixel_table("emotion,pixels,Usage", &rows),
    );
    let icml = Download::new();
    icml.file(
        "icml_face_data.csv",
        pixel_table("emotion, Usage, pixels", &rows),
    );
    icml.file("test.csv", "pixels\n1 2 3\n");
    for download in [&original, &icml] {
        let manifest = download.import("CSV of pixels");
        assert_eq!(labels(&manifest), Emotion::ALL);
        assert_eq!(split_sizes(&manifest), [3, 2, 2]);
    }

    let mut table = String::from(
        "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n",
    );
    for votes in [
        "1,7,2,0,0,0,0,0,0,0",  // Happiness.
        "4,1,1,1,1,2,0,0,0,0",  // Neutral, once single votes are dropped.
        "0,0,0,0,0,0,10,0,0,0", // Fear.
        "5,5,0,0,0,0,0,0,0,0",  // A tie.
        "0,0,0,0,0,0,0,9,1,0",  // Contempt.
        "0,0,0,0,0,0,0,0,0,10", // No face.
        "0,0,0,6,4,0,0,0,0,0",  // Sadness.
    ] {
        table += &format!("Training,,{votes}\n");
    }
    original.file("fer2013new.csv", table);
    let manifest = original.import("FER+");
    assert_eq!(labels(&manifest), [Happiness, Neutral, Fear, Sadness]);
}

#[test]
fn fer2013_as_folders() {
    let download = Download::new();
    download.image("train/neutral/Training_1.jpg");
    download.image("test/sad/PublicTest_2.jpg");
    download.image("test/surprise/PrivateTest_3.jpg");
    download.image("test/angry/PrivateTest_4.jpg");
    let manifest = download.import("folders of images");
    assert_eq!(class_sizes(&manifest), [1, 0, 0, 0, 1, 1, 1]);
    assert_eq!(split_sizes(&manifest), [1, 1, 2]);
}

/// The classes of AffectNet's numbers 0 to 6, and then that of one validation image with the number 6.
const AFFECTNET_LABELS: [Emotion; 8] = [
    Neutral, Happiness, Sadness, Surprise, Fear, Disgust, Anger, Anger,
];

#[test]
fn affectnet_with_lists() {
    let row = |prefix: &str, label: usize| {
        let face_x = if label == 1 { "NULL" } else { "2" };
        format!("12/{prefix}{label}.JPG,{face_x},3,10,10,1.5;2.5,{label},-0.5,0.7\n")
    };
    let download = Download::new();
    let mut training = String::from(
        "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression,valence,arousal\n",
    );
    for label in 0..=10 {
        training += &row("t", label);
        download.image(&format!("Manually_Annotated_Images/12/t{label}.JPG"));
    }
    training += &row("absent", 3);
    download.image("Automatically_Annotated_Images/12/absent3.JPG");
    download.file("Manually_Annotated_file_lists/training.csv", training);
    download.file("Manually_Annotated_file_lists/validation.csv", row("v", 6));
    download.image("Manually_Annotated_Images/12/v6.JPG");

    let manifest = download.import("CSV release");
    assert_eq!(labels(&manifest), AFFECTNET_LABELS);
    assert_eq!(manifest.entries[0].facts.face, Some([2, 3, 12, 13]));
    assert_eq!(manifest.entries[1].facts.face, None);
    assert_eq!(manifest.ledger.other_class, 4);
    assert_eq!(manifest.ledger.missing, 1);
    assert_eq!(split_sizes(&manifest), [5, 2, 1]);
}

/// A NumPy file of one value.
fn npy(dtype: &str, data: &[u8]) -> Vec<u8> {
    let fields = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': (), }}");
    let header = format!("{fields:117}\n");
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

#[test]
fn affectnet_with_npy_files() {
    let download = Download::new();
    let add = |set: &str, id: u8, label: u8| {
        download.image(&format!("{set}_set/images/{id}.jpg"));
        let expression = if id.is_multiple_of(2) {
            npy("<U1", &[b'0' + label, 0, 0, 0])
        } else {
            npy("<i8", &u64::from(label).to_le_bytes())
        };
        download.file(&format!("{set}_set/annotations/{id}_exp.npy"), expression);
        let valence = npy("<U1", b"1\0\0\0");
        download.file(&format!("{set}_set/annotations/{id}_val.npy"), valence);
    };
    for label in 0..8 {
        add("train", label, label);
    }
    add("val", 0, 6);
    assert_eq!(labels(&download.import("npy release")), AFFECTNET_LABELS);
}

#[test]
#[ignore = "writes 330,000 files"]
fn the_two_largest_corpora_split_as_in_the_paper() {
    let fer2013 = Download::new();
    let rows: Vec<_> = numbered(USAGES, [28_709, 3589, 3589])
        .map(|(number, usage)| (number % 7, usage))
        .collect();
    fer2013.file("fer2013.csv", pixel_table("emotion,pixels,Usage", &rows));
    fer2013.assert_splits_as_in_the_paper("fer2013");

    let affectnet = Download::new();
    let training = [74_874, 134_415, 25_459, 14_090, 6378, 3803, 24_882, 3750];
    for (list, sizes) in [("training", training), ("validation", [500; 8])] {
        let mut table = String::new();
        for (number, label) in numbered([0, 1, 2, 3, 4, 5, 6, 7], sizes) {
            let path = format!("{}/{list}{number}.jpg", number % 500);
            affectnet.image(&format!("Manually_Annotated_Images/{path}"));
            table += &format!("{path},1,1,9,9,0,{label},0,0\n");
        }
        affectnet.file(&format!("{list}.csv"), table);
    }
    affectnet.assert_splits_as_in_the_paper("affectnet");
}
