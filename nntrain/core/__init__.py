"""What every other package stands on: types, errors, wording, options, files and the machine."""
