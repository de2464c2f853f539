"""The service that docs/judges.md takes as given."""


def ask_my_service(case):
    return {
        name: {label: float(label == labels[0]) for label in labels}
        for name, labels in case.questions.items()
    }
