"""A folder of images as a table: its path, class and split, and the columns of any metadata file.

The layouts are those of torchvision's ImageFolder and Hugging Face's imagefolder.
"""

import os
import re
from pathlib import Path

import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._image_files import Listing, list_images, some
from wgdro_plugin.data._options import FOLDER_CLASS, FOLDER_PATH, DataOptions, is_image_folder
from wgdro_plugin.tables import TEXT, Table, label_key, name_key, read_cells, warn_once, with_names

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


def open_table(options: DataOptions) -> Table:
    """The file or the folder of images that `options` name."""
    return ImageFolder(options) if is_image_folder(options.data) else Table(options.data, options)


class ImageFolder(Table):
    def __init__(self, options: DataOptions) -> None:
        self._path_column, self._target = options.image_column or FOLDER_PATH, options.target
        super().__init__(options.data, options)
        self.folder = self.path

    def find(self, name: str, role: str) -> str:
        try:
            return self.names.find(name, role)
        except InputError as error:
            cure = f"Other columns come from a metadata.csv in {self.path}, beside file_name"
            raise InputError(f"{error}. {cure}") from None

    def target(self, name: str, task: str | None) -> tuple[pd.Series, str]:
        is_class = task is None and name in self._of_folders()
        return super().target(name, "classification" if is_class else task)

    def _read(self, given: list[str]) -> tuple[pd.DataFrame, str, str]:
        self._listing = listing = list_images(self.path)
        if not listing.metadata and given:
            raise InputError(f"--{given[0]} has no effect without a metadata.csv. Leave it out")
        self._metadata, separator = self._read_metadata(given)
        self._splits = _split_folders(self.path, listing)
        below = [name.split("/")[bool(self._splits) : -1] for name in listing.images]
        levels = pd.DataFrame([[*names, "", ""][:2] for names in below], listing.images)
        self._folder, self._subfolder = levels[0], levels[1]
        # Either level could hold the classes: torchvision takes the upper, Hugging Face the lower.
        pairs = levels[levels[1] != ""].drop_duplicates()
        self._is_crossed = pairs[1].nunique() > 1 and pairs[1].duplicated().any()
        self._has_classes = len({*self._folder} - {""}) > 1
        is_named = name_key(FOLDER_CLASS) in map(name_key, self._metadata)
        self._class_column = "folder" if self._is_crossed or is_named else FOLDER_CLASS
        return self._joined(), "folder", separator

    def _joined(self) -> pd.DataFrame:
        """With a target, only the images that have one."""
        columns = {self._path_column: self._listing.images} | self._of_folders()
        cells = pd.DataFrame(columns, self._listing.images, dtype=TEXT)
        for name, column in self._metadata.items():
            if name_key(name) in map(name_key, columns):
                warn_once(f"{self.path}: the folders give {name!r}, so the metadata's is not used")
            else:
                column = column.reindex(cells.index)
                cells[name] = column.fillna("") if column.dtype == TEXT else column
        if self._target:
            cells = self._with_target(cells, self._target)
            cells = self._with_a_test(cells) if self._splits else cells
        return cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name="row"))

    def _of_folders(self) -> dict[str, pd.Series | list[str]]:
        columns: dict[str, pd.Series | list[str]] = {}
        if self._has_classes:
            columns[self._class_column] = self._folder
        if self._is_crossed:
            columns["subfolder"] = self._subfolder
        if self._splits:
            tops = (name.partition("/")[0] for name in self._listing.images)
            columns["split"] = [self._splits.get(top, "") for top in tops]
        return columns

    def _with_target(self, cells: pd.DataFrame, target: str) -> pd.DataFrame:
        name = next((name for name in cells if name_key(name) == name_key(target)), None)
        if name is None and name_key(target) == FOLDER_CLASS:
            raise InputError(self._why_no_classes())
        if name is None:
            return cells  # the table names the columns that it has
        is_listed = cells.index.isin(self._metadata.index)
        if name in self._of_folders():
            kept, lack = cells[name] != "", "lie in no folder of a class"
        else:
            kept, lack = is_listed, "are not in the metadata"
        kept &= cells["split"] != "" if self._splits else True
        if not kept.all():
            left_out = cells.index[~kept]
            warn_once(
                f"{self.path}: left out {len(left_out):,} image(s) that {lack}: {some(left_out)}"
            )
        if self._listing.metadata and len(unlisted := cells.index[kept & ~is_listed]):
            warn_once(
                f"{self.path}: {len(unlisted):,} image(s) are not in the metadata, so its columns "
                f"are blank for them: {some(unlisted)}"
            )
        if name == self._class_column and name in self._of_folders():
            self._check_classes(cells[kept], name)
        return cells[kept]

    def _with_a_test(self, cells: pd.DataFrame) -> pd.DataFrame:
        if (splits := set(cells["split"])) == {"train"}:
            return cells.drop(columns="split")  # so that test rows are drawn
        if splits == {"train", "val"}:
            warn_once(
                f"{self.path} has no labelled test images, so its validation folder is the test. "
                "Validation images are drawn from its training folder"
            )
            return cells.assign(split=cells["split"].replace("val", "test"))
        return cells

    def _check_classes(self, cells: pd.DataFrame, name: str) -> None:
        depth = 1 + bool(self._splits)
        filled = {"/".join(image.split("/")[:depth]) for image in cells.index}
        folders = {folder for folder in self._listing.folders if folder.count("/") == depth - 1}
        if empty := folders - filled:
            warn_once(f"{self.path}: skipped folders without images: {some(empty)}")
        if self._splits and (trains := cells["split"] == "train").any():
            keys = cells[name].map(label_key)
            if len(unseen := cells.index[~keys.isin(keys[trains])]):
                raise InputError(
                    f"{'/'.join(unseen[0].split('/')[:2])} is a class with no training images. Add "
                    "some, spell its folders alike, or move it away"
                )

    def _why_no_classes(self) -> str:
        example = next((name for name in self._listing.images if name.count("/") > 1), "")
        if self._is_crossed and self._has_classes:
            return (
                f"its folders have the same subfolders, as in {example}, so either could be the "
                "classes. Add --target folder or --target subfolder; the other can be --attribute"
            )
        if self._listing.metadata:
            return f"name the column to predict with --target: {', '.join(self._metadata)}"
        if example and not self._splits:
            inner = self.path / example.partition("/")[0]
            return f"it has one subfolder, and no classes. If those are inside, give --data {inner}"
        return (
            "it has no subfolders for two or more classes. Put each class's images in a folder of "
            f"its own, or list them in a metadata.csv with the columns {FOLDER_PATH} and "
            f"{FOLDER_CLASS}"
        )

    def _read_metadata(self, given: list[str]) -> tuple[pd.DataFrame, str]:
        """Indexed by image, and its separator. A file's paths start at its own folder."""
        parts, images, separator = [], set(self._listing.images), ""
        for file in self._listing.metadata:
            try:
                cells, _, separator = read_cells(self.path / file, self._flags, given)
            except InputError as error:
                raise InputError(f"{file}: {error}") from error
            cells = with_names(cells)
            keys = [name_key(name) for name in cells]
            if len(set(keys)) < len(keys):
                raise InputError(f"{file} has two columns of one name. Rename one")
            if name_key(self._path_column) not in keys:
                raise InputError(
                    f"{file} has no column {self._path_column!r} of image paths. Name it so, or "
                    f"give --image_column with one of: {', '.join(cells)}"
                )
            names = cells.pop(cells.columns[keys.index(name_key(self._path_column))])
            paths = [self._from_top(file, str(name)) for name in names]
            for place, path in zip(cells.index, paths, strict=True):
                if path not in images:
                    raise InputError(
                        f"{file}, {cells.index.name} {place}: there is no image {path}. Mend the "
                        "path, which starts at that file's folder, or remove the row"
                    )
            parts.append(cells.set_axis(paths))
        if len({(name, str(kind)) for part in parts for name, kind in part.dtypes.items()}) > len(
            {name for part in parts for name in part}
        ):  # one file has numbers where another has text
            parts = [part.astype(TEXT) for part in parts]
        whole = pd.concat(parts) if parts else pd.DataFrame()
        if len(twice := whole.index[whole.index.duplicated()]):
            raise InputError(f"the metadata lists {twice[0]} twice. Keep one row for each image")
        return whole, separator

    def _from_top(self, file: str, name: str) -> str:
        path = (self.path / file).parent / name.replace("\\", "/")
        return Path(os.path.relpath(path, self.path)).as_posix()


def _split_folders(path: Path, listing: Listing) -> dict[str, str]:
    """The split of each top folder; none if they are classes, of which one may be "train"."""
    tops = {name.partition("/")[0] for name in listing.images if "/" in name}
    nested = {name.partition("/")[0] for name in listing.images if name.count("/") > 1}
    words = {top: [w for w in re.split(r"[-._ \d]", top.lower()) if w in _SPLITS] for top in tops}
    splits = {top: _SPLITS[found[0]] for top, found in words.items() if len(found) == 1}
    kinds = set(splits.values())
    is_plain = any(top.lower() in _SPLITS for top in nested) or {"train"} < kinds
    if len(splits) < len(tops):
        if is_plain:
            other = min(tops - set(splits))
            raise InputError(
                f"the folder {other!r} lies beside {some(splits)}, and is no split. Move it into "
                f"one, or out of {path.name}. If they are all classes, rename {min(splits)!r}"
            )
        return {}
    evaluation = [top for top in splits if words[top][0].startswith("eval")]
    if "val" not in kinds and len(evaluation) < [*splits.values()].count("test"):
        splits |= dict.fromkeys(evaluation, "val")  # beside a test folder
    return splits if is_plain or nested or len(tops) == 1 else {}
