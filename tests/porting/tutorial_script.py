"""Fashion-MNIST as tutorials write it, with data sets and transforms. Run by test_scripts.py."""

import copy

import trainkit.backends.cudnn as cudnn

import trainkit as torch
import trainkit.transforms as T
from trainkit import datasets, nn, transforms
from trainkit.autograd import Variable
from trainkit.transforms import ToTensor

cudnn.benchmark = True
torch.manual_seed(3)
torch.cuda.manual_seed_all(3)
device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else device

pixels = datasets.FashionMNIST("data", transform=ToTensor()).data.float() / 255
usual = transforms.Compose([ToTensor(), transforms.Normalize((pixels.mean(),), (pixels.std(),))])
sets = {
    "train": datasets.FashionMNIST(root="data", download=True, transform=T.Compose([T.RandomHorizontalFlip(), usual])),
    "val": datasets.FashionMNIST(root="data", train=False, transform=usual),
}
loaders = {
    phase: torch.utils.data.DataLoader(sets[phase], batch_size=64, shuffle=phase == "train", num_workers=2)
    for phase in sets
}
images, labels = next(iter(loaders["val"]))
print(tuple(images.shape), labels.dtype, sets["val"].classes[labels[0]], images.is_cuda, torch.numel(labels))

model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 64), nn.ReLU(inplace=True), nn.Linear(64, 10)).to(device)
criterion, optimizer = nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max")
best_accuracy = 0.0
for epoch in range(2):
    for phase, loader in loaders.items():
        model.train(phase == "train")
        corrects = 0
        for inputs, labels in loader:
            with torch.set_grad_enabled(phase == "train"):
                outputs = model(Variable(inputs.to(device)))
                loss = criterion(outputs, labels.type(torch.LongTensor))
            if phase == "train":
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            _, predicted = torch.max(outputs.data, 1)
            corrects += torch.sum(predicted == labels.data)
        accuracy = corrects.double() / len(loader.sampler)
    scheduler.step(accuracy)
    if accuracy > best_accuracy:
        best_accuracy = accuracy
        state = {"model": copy.deepcopy(model.state_dict()), "optimizer": optimizer.state_dict()}
        torch.save({"epoch": epoch, "loss": loss, **state}, "checkpoint.tar")

checkpoint = torch.load("checkpoint.tar", torch.device("cpu"), weights_only=True)
model.load_state_dict(checkpoint["model"])
optimizer.load_state_dict(checkpoint["optimizer"])
with torch.inference_mode():
    correct = sum((model(X).argmax(1) == y).type(torch.float).sum().item() for X, y in loaders["val"])
print(f"{best_accuracy:.3f} {correct / len(sets['val']):.3f}")
