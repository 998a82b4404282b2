// Looks at a report as the browser rendered it, and leaves what it saw in an attribute, as JSON in
// base 64. The page's policy turns each attempt to fetch or run something into an event.
const refused = [];
document.addEventListener('securitypolicyviolation', event => refused.push(event.effectiveDirective));

const all = selector => [...document.querySelectorAll(selector)];
const place = element => element.getBoundingClientRect();
const title = element => element.querySelector('title').textContent;
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function overflows(box) {
    const frame = place(box.querySelector('rect'));
    return [...box.querySelectorAll('text')].some(text => place(text).right > frame.right);
}

// The tensor that the collision lies on, and the first and last step that it covers.
function collision() {
    const bar = document.querySelector('.lifetimes .collision');
    const steps = all('.lifetimes .middle').filter(label => {
        const middle = (place(label).left + place(label).right) / 2;
        return middle >= place(bar).left && middle <= place(bar).right;
    });
    return [title(bar.parentNode), steps[0].textContent, steps.at(-1).textContent];
}

function look() {
    const boxes = all('.box');
    return {
        refused,
        active: all('script, [src]').map(element => element.getAttribute('src')),
        boxes: Object.fromEntries(
            ['writer', 'view', 'reader'].map(role => [role, all(`.box.${role}`).map(title)])),
        path: all('.path li').map(item => item.innerText),
        overflowing: boxes.filter(overflows).length,
        overlapping: boxes.filter(a => boxes.some(b => a !== b && meet(place(a), place(b)))).length,
        writerAboveReader: place(all('.box.writer')[0]).bottom < place(all('.box.reader')[0]).top,
        collision: collision(),
        layerBars: all('svg.layers .bar').filter(bar => place(bar).height > 0).length,
    };
}

addEventListener('load', () => setTimeout(() => {
    const bytes = new TextEncoder().encode(JSON.stringify(look()));
    document.documentElement.dataset.seen = btoa(String.fromCharCode(...bytes));
}, 500));
